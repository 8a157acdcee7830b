// Replaces the nodes that must go whatever it costs: expired ones, drifted ones, and Spot nodes that EC2 advises leaving.

import type { Blocker, ReplacementCause } from '../guards/blocker.ts';
import { driftOf } from '../guards/drift.ts';
import { takesWorkloadDown } from '../guards/lone-replica.ts';
import { MoveGuard } from '../guards/move.ts';
import { overridesPods } from '../guards/node.ts';
import { paceBlocker } from '../guards/pace.ts';
import { replacementCauseOf } from '../guards/replacement-cause.ts';
import { isTrue } from '../model/conditions.ts';
import type { PlannedClaim, Proposal } from '../model/move.ts';
import { createdAtMs, needsReplacement } from '../model/pods.ts';
import { staticReplacement } from '../provisioning/static-pools/replacement.ts';
import { likeliestPrice, QUICK, simulate } from '../simulation/simulate.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { isPoolChanging } from '../snapshot/machines.ts';
import { isStatic, poolNamed } from '../snapshot/pools.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { MoveSearch } from './move-search.ts';
import { proposalOf } from './planned-move.ts';
import type { Replacements } from './replacements.ts';
import { completeReplacements, findReplacements } from './replacements.ts';

/** Each takes a packing or two. The rest wait for the next pass. */
const MOST_SIMULATIONS = 100;

/** Oldest first, one node to a move. Gives the names of all machines that are due, whether or not they go now. */
export function proposeDriftAndExpiry(search: MoveSearch): Set<string> {
  const due = search.candidates().flatMap((candidate) => {
    const cause = replacementCauseOf(search.snapshot, candidate);
    return cause ? [{ candidate, cause }] : [];
  });
  const names = new Set(due.map(({ candidate }) => candidate.machine.name));
  let simulations = 0;
  const newGuards = (): Record<ReplacementCause['reason'], MoveGuard> => ({
    Drifted: new MoveGuard(search.snapshot, 'Drifted'),
    Expired: new MoveGuard(search.snapshot, 'Expired'),
  });
  let guards = newGuards();
  due.sort((a, b) => createdAtMs(a.candidate.machine.claim) - createdAtMs(b.candidate.machine.claim));
  for (const { candidate, cause } of due) {
    if (!search.isEligible(candidate, cause.reason, cause)) continue;
    const blocker: Blocker | undefined =
      guards[cause.reason].blocker(candidate) ??
      (++simulations > MOST_SIMULATIONS ? { kind: 'next-pass' } : replace(search, candidate, cause, names));
    if (blocker) search.keep(candidate, { ...blocker, despite: cause });
    else guards = newGuards();
  }
  return names;
}

function replace(
  search: MoveSearch,
  candidate: Candidate,
  cause: ReplacementCause,
  due: ReadonlySet<string>,
): Blocker | undefined {
  const proposalWith = (replacements: PlannedClaim[]): Proposal =>
    proposalOf([candidate], {
      reason: cause.reason,
      detail: cause.detail,
      replacements,
      savingsPerHour: candidate.machine.pricePerHour - likeliestPrice(replacements),
    });
  const ofStaticPool = isStatic(candidate.pool) ? staticReplacement(search.snapshot, candidate) : [];
  if ('kind' in ofStaticPool) return ofStaticPool;
  // Room on other nodes that are due is the last resort, so that a replacement proves the change before an old node goes.
  let first: Replacements =
    ofStaticPool.length > 0 ? { claims: ofStaticPool } : findReplacements(search, [candidate], { closed: due });
  if (first.blocker) first = findReplacements(search, [candidate]);
  // A node that must go is not kept for its pods' preferences.
  if (first.blocker) first = findReplacements(search, [candidate], { kept: [] });
  const { claims, blocker } = first.blocker ? first : completeReplacements(search, proposalWith(first.claims));
  if (blocker && !(cause.reason === 'Expired' && mayGoFirst(search.snapshot, candidate))) return blocker;
  if (awaitsOwnLimit(search.snapshot, candidate, claims)) return { kind: 'next-pass' };
  search.propose(proposalWith(claims), [candidate]);
  return undefined;
}

/**
 * At a pool's limit an expired node has to go before its replacement can come, if its workloads can bear that.
 * A pool that is broken, or short of capacity, would bring no replacement at all.
 */
function mayGoFirst(snapshot: Snapshot, candidate: Candidate): boolean {
  const { machine, pool } = candidate;
  const canLaunch = pool.problems.length === 0 && pool.types.length > 0;
  const hasCapacity = snapshot.ledger.shunned.every(({ untilMs }) => untilMs <= snapshot.nowMs);
  if (isPoolChanging(snapshot, pool) || !canLaunch || !hasCapacity) return false;
  if (overridesPods(snapshot, candidate, 'Expired')) return true;
  const pods = machine.pods.filter(needsReplacement);
  if (paceBlocker(snapshot, machine, { allAtOnce: true })) return false;
  // Only a node that has not drifted shows that its replacement will work.
  if (driftOf(snapshot, machine, pool) && pods.some((pod) => takesWorkloadDown(pod, snapshot))) return false;
  return isStatic(pool) || simulate(snapshot, { removed: [machine], pods }, QUICK).packing.unschedulable.length === 0;
}

/** A drained node of its pool is about to free the limit that sends the replacement to a lighter pool. */
function awaitsOwnLimit(snapshot: Snapshot, { pool }: Candidate, claims: readonly PlannedClaim[]): boolean {
  return (
    claims.some(({ poolName }) => (poolNamed(snapshot, poolName)?.weight ?? 0) < pool.weight) &&
    snapshot.machines.some(({ poolName, claim }) => poolName === pool.name && isTrue(claim, 'Drained'))
  );
}
