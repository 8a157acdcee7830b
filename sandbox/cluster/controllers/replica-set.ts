import { PODS } from '../../../functions/adapters/kube/kinds.ts';
import { conditionOf } from '../../../shared/model/conditions.ts';
import type { Pod } from '../../../shared/model/kube.ts';
import { controllerOf, isReady } from '../../../shared/model/pods.ts';
import { keyOf } from '../../client/informer.ts';
import { REPLICA_SETS, type ReplicaSet } from '../kinds/types.ts';
import { isActive } from './indexes.ts';
import type { Manager } from './manager.ts';
import { podFor, reconcileWorkload } from './owned.ts';
import { inRemovalOrder } from './removal-order.ts';

export function runReplicaSets(manager: Manager): void {
  const activePods = (set: ReplicaSet): Pod[] => manager.indexes.controlledBy(set, PODS).filter(isActive);
  const enqueue = reconcileWorkload(manager, REPLICA_SETS, PODS, (set) => {
    scale(set);
    report(set);
  });

  function scale(set: ReplicaSet): void {
    const surplus = manager.indexes.podCounts(set).active - set.spec.replicas;
    for (let missing = -surplus; missing > 0; missing--) manager.create(PODS, podFor(REPLICA_SETS, set));
    if (surplus <= 0) return;
    const deployment = manager.indexes.find(controllerOf(set)?.uid)?.object;
    const relatives = deployment ? manager.indexes.controlledBy(deployment, REPLICA_SETS).flatMap(activePods) : [];
    for (const pod of inRemovalOrder(activePods(set), relatives, manager.now()).slice(0, surplus))
      manager.delete(PODS, pod);
  }

  function report(set: ReplicaSet): void {
    const { active, ready } = manager.indexes.podCounts(set);
    const waitMs = (set.spec.minReadySeconds ?? 0) * 1000;
    const dueTimes = (waitMs ? activePods(set).filter(isReady) : [])
      .map((pod) => Date.parse(conditionOf(pod, 'Ready')?.lastTransitionTime ?? '') + waitMs)
      .filter((atMs) => atMs > manager.now());
    for (const atMs of dueTimes) enqueue(keyOf(set), atMs);
    manager.setStatus(REPLICA_SETS, set, {
      observedGeneration: set.metadata.generation,
      replicas: active,
      readyReplicas: ready || undefined,
      availableReplicas: ready - dueTimes.length || undefined,
    });
  }
}
