// A drift rollout goes no further while pods that it moved are not Ready.

import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';
import { type Candidate, candidateOf } from '../snapshot/candidates.ts';
import { pauseOf } from '../snapshot/pause.ts';
import type { ClusterObjects, Snapshot } from '../snapshot/types.ts';
import { daemonMisfitOf } from './daemon-sets.ts';
import { driftOf } from './drift.ts';
import { createdAtMs, MOST_ROLLBACKS, STARTING_MS, unreadySuccessors } from './moved-workloads.ts';
import { soakHaltOf, soakRefusal } from './soak.ts';

const awaited = new WeakMap<ClusterObjects, Map<string, Pod>>();

/** By pool, the oldest pod that its rollout waits for. One on a drifted node holds nothing up, so that a revert can roll. */
export function awaitedPodsOf(snapshot: Snapshot): ReadonlyMap<string, Pod> {
  return remember(awaited, snapshot.objects, () => {
    const isOnDrifted = (pod: Pod): boolean => {
      const machine = snapshot.machines.find(({ name }) => name === pod.spec.nodeName);
      const candidate = machine && candidateOf(snapshot, machine);
      return candidate !== undefined && driftOf(snapshot, candidate.machine, candidate.pool) !== undefined;
    };
    const unready = unreadySuccessors(snapshot).filter(({ pod }) => !isOnDrifted(pod));
    return new Map(
      unready.sort((a, b) => createdAtMs(b.pod) - createdAtMs(a.pod)).map(({ pod, poolName }) => [poolName, pod]),
    );
  });
}

/** By pool, the cause. A rollout with no drifted node left has nothing to halt. */
export function haltedRolloutsOf(snapshot: Snapshot): Map<string, string> {
  const hasWork = (poolName: string): boolean =>
    snapshot.machines.some((machine) => {
      const candidate = machine.poolName === poolName ? candidateOf(snapshot, machine) : undefined;
      return candidate && (driftOf(snapshot, machine, candidate.pool) ?? daemonMisfitOf(snapshot, candidate));
    });
  const halted = [...awaitedPodsOf(snapshot)].filter(
    ([poolName, pod]) => snapshot.nowMs - createdAtMs(pod) > STARTING_MS && hasWork(poolName),
  );
  const causes = new Map(halted.map(([poolName, pod]) => [poolName, `pod ${keyOf(pod)} is not Ready on its new node`]));
  for (const pool of snapshot.pools) {
    const cause = soakHaltOf(snapshot, pool);
    if (cause && hasWork(pool.name)) causes.set(pool.name, cause);
  }
  return causes;
}

/** Drifted nodes whose moves keep rolling back, as when a surge cannot succeed. They hold up no other node. */
export function stalledDriftsOf(snapshot: Snapshot): string[] {
  return snapshot.machines.flatMap((machine) => {
    const backoff = snapshot.ledger.moveBackoffs[machine.claim?.metadata.name ?? ''];
    if (!backoff || backoff.failures < MOST_ROLLBACKS) return [];
    const pool = candidateOf(snapshot, machine)?.pool;
    return pool && driftOf(snapshot, machine, pool) && !pauseOf(snapshot.objects, pool.name)
      ? [`Node ${machine.name} stays drifted after ${backoff.failures} moves that were rolled back: ${backoff.cause}`]
      : [];
  });
}

/** Why the pool's rollout may not take this node now. A soak does not hold up one that must go for another cause. */
export function rolloutRefusal(
  snapshot: Snapshot,
  { machine, pool }: Candidate,
  isUrgent: boolean,
): string | undefined {
  const halt = soakHaltOf(snapshot, pool);
  if (halt) return `the rollout has halted, as ${halt}`;
  const pod = awaitedPodsOf(snapshot).get(pool.name);
  if (pod) return `the rollout waits for pod ${keyOf(pod)}, which it moved, to become Ready`;
  const soak = isUrgent ? undefined : soakRefusal(snapshot, pool);
  return soak && driftOf(snapshot, machine, pool) ? soak : undefined;
}
