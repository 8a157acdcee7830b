// What a workload's other replicas mean for a move.

import { groupBy } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { isReady, isReschedulable, isWorkloadPod, keyOf, toleratesLeavingTaint } from '../model/pods.ts';
import { isReplicated, workloadOf } from '../model/workloads.ts';
import type { Machine, SchedulingInputs, Snapshot } from '../snapshot/types.ts';
import type { Blocker } from './blocker.ts';
import { firstBlocker } from './blocker.ts';

interface Replicas {
  all: Pod[];
  ready: Pod[];
  /** The nodes of the Ready ones. */
  nodes: string[];
}

const NONE: Replicas = { all: [], ready: [], nodes: [] };

export function replicasOf(workload: string, cluster: SchedulingInputs): Replicas {
  return replicasByWorkload(cluster).get(workload) ?? NONE;
}

function replicasByWorkload({ objects, cache }: SchedulingInputs): Map<string, Replicas> {
  return cache.get(replicasByWorkload, objects, () => {
    const replicas = new Map<string, Replicas>();
    for (const [workload, all] of groupBy(objects.pods.filter(isWorkloadPod), workloadOf)) {
      const ready = all.filter(isReady);
      replicas.set(workload, { all, ready, nodes: [...new Set(ready.map(({ spec }) => spec.nodeName ?? ''))] });
    }
    return replicas;
  });
}

export function leavingNodesOf({ machines, cache }: Snapshot): Set<string> {
  return cache.get(
    leavingNodesOf,
    machines,
    () => new Set(machines.filter(({ phase }) => phase === 'leaving').map(({ name }) => name)),
  );
}

/** When every Ready replica is on a leaving node, the last by name stays. Concurrent drains agree on it without talking. */
export function isLastToGo(pod: Pod, snapshot: Snapshot): boolean {
  const { all, ready, nodes } = replicasOf(workloadOf(pod), snapshot);
  const leaving = leavingNodesOf(snapshot);
  return (
    isReady(pod) &&
    isReplicated(all) &&
    nodes.every((name) => leaving.has(name)) &&
    ready.every((replica) => keyOf(replica) <= keyOf(pod))
  );
}

/** Blocks a drain that would take a replicated workload down, whatever else is moving. */
export function replicaBlocker(snapshot: Snapshot, { pods }: Machine): Blocker | undefined {
  return firstBlocker(pods.filter(isReschedulable), (pod) => {
    const workload = workloadOf(pod);
    const { all, ready } = replicasOf(workload, snapshot);
    if (!isReplicated(all)) return undefined;
    if (isReady(pod) && ready.length === 1) return { kind: 'only-ready-replica', pod: keyOf(pod), workload };
    // Each replacement could land on this node again, turn Ready and let the next pod go, until all end with the instance.
    return toleratesLeavingTaint(pod) && { kind: 'tolerates-taint', pod: keyOf(pod) };
  });
}

/** The drains of one move take turns, so only replicas that other moves are taking block it. `move` includes the machine. */
export function movingReplicasBlocker(
  snapshot: Snapshot,
  { pods }: Machine,
  move: readonly Machine[],
): Blocker | undefined {
  const leaving = leavingNodesOf(snapshot);
  if (leaving.size === 0) return undefined;
  const own = new Set(move.map(({ name }) => name));
  return firstBlocker(pods.filter(isReschedulable).filter(isReady), (pod) => {
    const workload = workloadOf(pod);
    const { nodes } = replicasOf(workload, snapshot);
    const areAllLeaving = nodes.every((name) => own.has(name) || leaving.has(name));
    return (
      areAllLeaving && nodes.some((name) => !own.has(name)) && { kind: 'replicas-moving', pod: keyOf(pod), workload }
    );
  });
}
