// What a workload's other replicas mean for a move.

import { remember } from '../model/cache.ts';
import { groupBy } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { TAINT } from '../model/names.ts';
import { isReady, isWorkloadPod, keyOf } from '../model/pods.ts';
import { tolerates } from '../model/selectors.ts';
import { isReplicated, workloadOf } from '../model/workloads.ts';
import type { ClusterObjects, Machine, Snapshot } from '../snapshot/types.ts';
import { reschedulablePods } from './consolidate-after.ts';

interface Replicas {
  all: Pod[];
  ready: Pod[];
  /** The nodes of the Ready ones. */
  nodes: string[];
}

const NONE: Replicas = { all: [], ready: [], nodes: [] };
const workloads = new WeakMap<ClusterObjects, Map<string, Replicas>>();
const leavingNodes = new WeakMap<Snapshot, Set<string>>();

export function replicasOf(workload: string, objects: ClusterObjects): Replicas {
  const known = remember(workloads, objects, () => {
    const groups = [...groupBy(objects.pods.filter(isWorkloadPod), workloadOf)].map(
      ([workload, all]): [string, Replicas] => {
        const ready = all.filter(isReady);
        return [workload, { all, ready, nodes: [...new Set(ready.map(({ spec }) => spec.nodeName ?? ''))] }];
      },
    );
    return new Map(groups);
  });
  return known.get(workload) ?? NONE;
}

export function leavingNodesOf(snapshot: Snapshot): Set<string> {
  return remember(
    leavingNodes,
    snapshot,
    () => new Set(snapshot.machines.filter(({ phase }) => phase === 'leaving').map(({ name }) => name)),
  );
}

/** When every Ready replica is on a leaving node, the last by name stays. Concurrent drains agree on it without talking. */
export function isLastToGo(pod: Pod, snapshot: Snapshot): boolean {
  const { all, ready, nodes } = replicasOf(workloadOf(pod), snapshot.objects);
  const leaving = leavingNodesOf(snapshot);
  return (
    isReady(pod) &&
    isReplicated(all) &&
    nodes.every((name) => leaving.has(name)) &&
    ready.every((replica) => keyOf(replica) <= keyOf(pod))
  );
}

/** Why a drain of this node could not end well, whatever else is moving. */
export function undrainableReplica(machine: Machine, objects: ClusterObjects): string | undefined {
  for (const pod of reschedulablePods(machine.pods)) {
    const { all, ready } = replicasOf(workloadOf(pod), objects);
    if (!isReplicated(all)) continue;
    if (isReady(pod) && ready.length === 1) return `pod ${keyOf(pod)} is the only Ready replica of ${workloadOf(pod)}`;
    // Each successor could come back, turn Ready and so let the next go, until all end together with the instance.
    if (tolerates(pod.spec.tolerations, { key: TAINT.disrupted, effect: 'NoSchedule' })) {
      return `pod ${keyOf(pod)} tolerates the taint ${TAINT.disrupted}, so its successor could land on the same node; narrow its tolerations`;
    }
  }
  return undefined;
}

/** Within one move the drains take turns. Across moves they are not even started together. */
export function lastReplicasRefusal(
  snapshot: Snapshot,
  machine: Machine,
  companions: readonly Machine[],
): string | undefined {
  const leaving = leavingNodesOf(snapshot);
  if (leaving.size === 0) return undefined;
  const going = new Set([machine, ...companions].map(({ name }) => name));
  const exposed = reschedulablePods(machine.pods).find((pod) => {
    const { nodes } = replicasOf(workloadOf(pod), snapshot.objects);
    return (
      isReady(pod) &&
      nodes.every((name) => going.has(name) || leaving.has(name)) &&
      nodes.some((name) => !going.has(name))
    );
  });
  return exposed && `the other Ready replicas of ${workloadOf(exposed)} are being moved`;
}
