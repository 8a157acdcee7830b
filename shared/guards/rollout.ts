// A drift rollout goes no further while pods that it moved are not Ready.

import type { Pod } from '../model/kube.ts';
import { createdAtMs, keyOf } from '../model/pods.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { candidateOf } from '../snapshot/candidates.ts';
import { hasRebalanceRecommendation } from '../snapshot/machines.ts';
import type { Machine, Pool, Snapshot } from '../snapshot/types.ts';
import type { Blocker } from './blocker.ts';
import { daemonMisfitOf } from './daemon-sets.ts';
import { driftOf } from './drift.ts';
import { STARTING_MS, unreadyReplacements } from './moved-workloads.ts';
import { soakBlocker, soakFailureOf } from './soak.ts';

/** By pool, the oldest pod that its rollout waits for. One on a drifted node holds nothing up, so that a revert can roll. */
function awaitedPodsOf(snapshot: Snapshot): ReadonlyMap<string, Pod> {
  return snapshot.cache.getWhile(awaitedPodsOf, snapshot.objects, [snapshot.ledger.moved], () => {
    const isOnDrifted = (pod: Pod): boolean => {
      const machine = snapshot.machines.find(({ name }) => name === pod.spec.nodeName);
      const candidate = machine && candidateOf(snapshot, machine);
      return candidate !== undefined && driftOf(snapshot, candidate.machine, candidate.pool) !== undefined;
    };
    const unready = unreadyReplacements(snapshot).filter(({ pod }) => !isOnDrifted(pod));
    return new Map(
      unready.sort((a, b) => createdAtMs(b.pod) - createdAtMs(a.pod)).map(({ pod, poolName }) => [poolName, pod]),
    );
  });
}

/** Why the pool's rollout has halted. One with no drifted node left has nothing to halt. */
export function rolloutHaltOf(snapshot: Snapshot, pool: Pool): Blocker | undefined {
  const pod = awaitedPodsOf(snapshot).get(pool.name);
  const isOverdue = pod && snapshot.nowMs - createdAtMs(pod) > STARTING_MS;
  const halt = soakFailureOf(snapshot, pool) ?? (isOverdue ? { kind: 'rollout-halted', pod: keyOf(pod) } : undefined);
  const isDrifted = (machine: Machine): unknown => {
    const candidate = machine.poolName === pool.name && candidateOf(snapshot, machine);
    return candidate && (driftOf(snapshot, machine, pool) ?? daemonMisfitOf(snapshot, candidate));
  };
  return halt && snapshot.machines.some(isDrifted) ? halt : undefined;
}

/** A soak does not hold up a node that must go for another cause than drift. */
export function rolloutBlocker(snapshot: Snapshot, { machine, pool }: Candidate): Blocker | undefined {
  const failure = soakFailureOf(snapshot, pool);
  if (failure) return failure;
  const pod = awaitedPodsOf(snapshot).get(pool.name);
  if (pod) return { kind: 'rollout-waiting', pod: keyOf(pod) };
  const soak = hasRebalanceRecommendation(machine) ? undefined : soakBlocker(snapshot, pool);
  return soak && driftOf(snapshot, machine, pool) ? soak : undefined;
}
