// The figures that alarms watch.

import { driftOf } from '../guards/drift.ts';
import { MOST_ROLLBACKS } from '../guards/moved-workloads.ts';
import { dueRepairs } from '../guards/repair.ts';
import { rolloutHaltOf } from '../guards/rollout.ts';
import { describeBlocker } from '../messages/blockers.ts';
import { damageOf } from '../model/claim-records.ts';
import { conditionOf } from '../model/conditions.ts';
import { SECOND_MS } from '../model/duration.ts';
import { isDeleting, needsRoom } from '../model/pods.ts';
import { candidateOf } from '../snapshot/candidates.ts';
import { claimNameOf } from '../snapshot/machines.ts';
import { pauseOf } from '../snapshot/pause.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { deletedAtMs } from './drain.ts';
import { bounded } from './summaries.ts';

/** One failed launch may be bad luck. */
const FAILURES_TO_ALARM = 2;

export interface AlarmFigures {
  pendingPods: number;
  oldestPendingSeconds: number;
  oldestDisruptionSeconds: number;
  /** What has stopped and needs a person. */
  halts: string[];
}

export function alarmFiguresOf(snapshot: Snapshot): AlarmFigures {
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
      ...snapshot.pools.flatMap((pool) => {
        const halt = rolloutHaltOf(snapshot, pool);
        return halt ? `The drift rollout of NodePool ${pool.name} has halted: ${describeBlocker(halt)}` : [];
      }),
      ...bounded(stalledDriftsOf(snapshot)),
      ...new Set(
        dueRepairs(snapshot).flatMap(({ blocker }) =>
          blocker && blocker.kind !== 'paused' ? describeBlocker(blocker) : [],
        ),
      ),
      ...bounded(snapshot.machines.flatMap(({ ours, claim }) => (ours && claim && damageOf(claim)) || [])),
      ...failing.map(([poolName, { cause }]) => `NodePool ${poolName} keeps failing to launch: ${cause}`),
    ],
  };
}

/** Drifted nodes whose moves keep rolling back, as when a surge cannot succeed. They hold up no other node. */
function stalledDriftsOf(snapshot: Snapshot): string[] {
  return snapshot.machines.flatMap((machine) => {
    const backoff = snapshot.ledger.moveBackoffs[claimNameOf(machine)];
    if (!backoff || backoff.failures < MOST_ROLLBACKS) return [];
    const pool = candidateOf(snapshot, machine)?.pool;
    return pool && driftOf(snapshot, machine, pool) && !pauseOf(snapshot.objects, pool.name)
      ? [`Node ${machine.name} stays drifted after ${backoff.failures} moves that were rolled back: ${backoff.cause}`]
      : [];
  });
}
