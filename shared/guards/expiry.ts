// Nodes that were launched together would expire together, so their replacement is spread over the time before.
import { HOUR_MS, MINUTE_MS, parseDurationMs } from '../model/duration.ts';
import { createdAtMs } from '../model/pods.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { candidateOf, candidatesOf } from '../snapshot/candidates.ts';
import type { Pool, Snapshot } from '../snapshot/types.ts';
import type { Blocker } from './blocker.ts';
import { lowestBudgetOf } from './budgets.ts';

/** The time allowed for one move, and the share of a node's life that it may take at most. */
const MOVE = { mostMs: 30 * MINUTE_MS, shareOfLife: 0.1 };
/** However many nodes wait, none gives up more of its life than this. */
const MOST_SHARE_OF_LIFE = 0.5;
/** Long enough for a weekly schedule to have a window. */
const LONGEST_LEAD_MS = 8 * 24 * HOUR_MS;

export function expireAfterOf({ machine, pool }: Candidate): string {
  return machine.claim?.spec.expireAfter ?? pool.object.spec.template.spec.expireAfter ?? '720h';
}

export function expiresAtMs(candidate: Candidate): number {
  return createdAtMs(candidate.machine.claim) + parseDurationMs(expireAfterOf(candidate));
}

/** Whether the node's replacement must begin now, for its pool to replace every node in time within the budgets. */
export function isNearExpiry(snapshot: Snapshot, candidate: Candidate): boolean {
  if (expiresAtMs(candidate) - snapshot.nowMs > longestLeadMs(candidate)) return false;
  const starts = snapshot.cache.getByText(startsOf, snapshot.objects, `${snapshot.nowMs} ${candidate.pool.name}`, () =>
    startsOf(snapshot, candidate.pool),
  );
  return (starts.get(candidate.name) ?? Infinity) <= snapshot.nowMs;
}

function longestLeadMs(candidate: Candidate): number {
  return Math.min(LONGEST_LEAD_MS, parseDurationMs(expireAfterOf(candidate)) * MOST_SHARE_OF_LIFE);
}

/**
 * By claim name. Working back from the last node to expire, each takes the latest turn that the budgets leave room in.
 * Nodes for which no turn is left begin as soon as the budgets allow any.
 */
function startsOf(snapshot: Snapshot, pool: Pool): Map<string, number> {
  const { nowMs } = snapshot;
  const all = snapshot.machines.flatMap(
    (machine) => (machine.poolName === pool.name && candidateOf(snapshot, machine)) || [],
  );
  const near = all.filter((each) => expiresAtMs(each) - nowMs <= longestLeadMs(each));
  const allowedAt = (atMs: number): number => lowestBudgetOf(pool, 'Drifted', all.length, atMs).allowed;
  const starts = new Map<string, number>();
  let [atMs, free] = [Infinity, 0];
  for (const candidate of near.sort((a, b) => expiresAtMs(b) - expiresAtMs(a))) {
    const moveMs = Math.max(
      MINUTE_MS,
      Math.min(MOVE.mostMs, parseDurationMs(expireAfterOf(candidate)) * MOVE.shareOfLife),
    );
    const latestMs = expiresAtMs(candidate) - moveMs;
    if (latestMs <= atMs - moveMs) [atMs, free] = [latestMs, allowedAt(latestMs)];
    while (free === 0 && atMs > nowMs) [atMs, free] = [atMs - moveMs, allowedAt(atMs - moveMs)];
    free = Math.max(0, free - 1);
    if (atMs > nowMs || allowedAt(nowMs) > 0) starts.set(candidate.name, Math.min(atMs, latestMs));
  }
  return starts;
}

/** No budget delays an overdue node, so they go one at a time. A drain that only waits for protected pods is over for this. */
export function overdueBlocker(snapshot: Snapshot, pool: Pool): Blocker | undefined {
  const moving = new Set(snapshot.demand.map(({ spec }) => spec.nodeName));
  const isBusy = snapshot.ledger.moves.some(
    ({ reason, stage, claims }) =>
      reason === 'Expired' &&
      candidatesOf(snapshot, claims).some(
        (each) => each.pool.name === pool.name && (stage !== 'draining' || moving.has(each.machine.name)),
      ),
  );
  return isBusy ? { kind: 'one-overdue', pool: pool.name } : undefined;
}
