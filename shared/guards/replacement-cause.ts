import { parseDurationMs } from '../model/duration.ts';
import { createdAtMs } from '../model/pods.ts';
import { expiryObeysBudgets } from '../model/pool-settings.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { hasRebalanceRecommendation } from '../snapshot/machines.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { ReplacementCause } from './blocker.ts';
import { daemonMisfitOf } from './daemon-sets.ts';
import { driftOf } from './drift.ts';

export function replacementCauseOf(snapshot: Snapshot, candidate: Candidate): ReplacementCause | undefined {
  const { machine, pool } = candidate;
  const expireAfter = machine.claim?.spec.expireAfter ?? pool.object.spec.template.spec.expireAfter ?? '720h';
  if (snapshot.nowMs >= createdAtMs(machine.claim) + parseDurationMs(expireAfter)) {
    const reason = expiryObeysBudgets(pool.object) ? 'Drifted' : 'Expired';
    return { reason, detail: `it is older than expireAfter (${expireAfter})` };
  }
  const detail =
    driftOf(snapshot, machine, pool)?.message ??
    daemonMisfitOf(snapshot, candidate) ??
    (hasRebalanceRecommendation(machine) ? 'EC2 recommends rebalancing its Spot instance' : undefined);
  return detail ? { reason: 'Drifted', detail } : undefined;
}
