// The figures that alarms watch.

import { dueRepairs } from '../guards/repair.ts';
import { haltedRolloutsOf, stalledDriftsOf } from '../guards/rollout.ts';
import { damageOf } from '../model/claim-records.ts';
import { conditionOf } from '../model/conditions.ts';
import { SECOND_MS } from '../model/duration.ts';
import { isDeleting, needsRoom } from '../model/pods.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { deletedAtMs } from './drain.ts';
import { bounded } from './summaries.ts';

/** One failed launch may be bad luck. */
const FAILURES_TO_ALARM = 2;

export interface Vitals {
  pendingPods: number;
  oldestPendingSeconds: number;
  oldestDisruptionSeconds: number;
  /** What has stopped and needs a person. */
  halts: string[];
}

export function vitalsOf(snapshot: Snapshot): Vitals {
  const { ledger, nowMs } = snapshot;
  const oldestSeconds = (times: readonly number[]): number =>
    (nowMs - times.reduce((a, b) => Math.min(a, b || nowMs), nowMs)) / SECOND_MS;
  const pending = snapshot.demand.filter(needsRoom);
  const deleted = snapshot.machines.flatMap(({ ours, claim }) =>
    ours && claim && isDeleting(claim) ? [deletedAtMs(claim)] : [],
  );
  const failing = Object.entries(ledger.poolBackoffs).filter(
    ([, { failures, untilMs }]) => failures >= FAILURES_TO_ALARM && untilMs > nowMs,
  );
  return {
    pendingPods: pending.length,
    oldestPendingSeconds: oldestSeconds(
      pending.map((pod) => Date.parse(conditionOf(pod, 'PodScheduled')?.lastTransitionTime ?? '')),
    ),
    oldestDisruptionSeconds: oldestSeconds([...ledger.moves.map((move) => move.startedAtMs), ...deleted]),
    halts: [
      ...[...haltedRolloutsOf(snapshot)].map(
        ([poolName, cause]) => `The drift rollout of NodePool ${poolName} has halted: ${cause}`,
      ),
      ...bounded(stalledDriftsOf(snapshot)),
      ...new Set(dueRepairs(snapshot).flatMap(({ halted, isPaused }) => (halted && !isPaused ? [halted] : []))),
      ...bounded(snapshot.machines.flatMap(({ ours, claim }) => (ours && claim && damageOf(claim)) || [])),
      ...failing.map(([poolName, { cause }]) => `NodePool ${poolName} keeps failing to launch: ${cause}`),
    ],
  };
}
