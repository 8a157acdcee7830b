// Nodes that must be replaced whatever it costs: expired ones, drifted ones, and Spot nodes at risk.

import { daemonMisfitOf } from '../guards/daemon-sets.ts';
import { driftOf } from '../guards/drift.ts';
import { createdAtMs } from '../guards/moved-workloads.ts';
import { hasRebalanceRecommendation, MoveGuard } from '../guards/node.ts';
import { parseDurationMs } from '../model/duration.ts';
import type { PlannedClaim, Proposal } from '../model/move.ts';
import { expiryObeysBudgets } from '../model/pool-settings.ts';
import { staticSuccessor } from '../provisioning/static-pools/replacement.ts';
import { isStatic } from '../provisioning/static-pools/replicas.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { Pass } from './pass.ts';
import { completed, proposalOf, type Rehousing, rehouse } from './replacements.ts';
import { likeliestPrice } from './savings.ts';

/** Each takes a packing or two. The rest wait for the next pass. */
const MOST_TRIALS = 100;
const NONE_CLOSED: ReadonlySet<string> = new Set();

export interface ReplacementCause {
  reason: 'Expired' | 'Drifted';
  detail: string;
}

export function replacementCauseOf(snapshot: Snapshot, candidate: Candidate): ReplacementCause | undefined {
  const { machine, pool } = candidate;
  const expireAfter = machine.claim?.spec.expireAfter ?? pool.object.spec.template.spec.expireAfter ?? '720h';
  if (snapshot.nowMs >= createdAtMs(machine.claim) + parseDurationMs(expireAfter)) {
    return {
      reason: expiryObeysBudgets(pool.object) ? 'Drifted' : 'Expired',
      detail: `it is older than expireAfter (${expireAfter})`,
    };
  }
  const detail = driftOf(snapshot, machine, pool)?.message ?? daemonMisfitOf(snapshot, candidate);
  if (detail) return { reason: 'Drifted', detail };
  return hasRebalanceRecommendation(machine)
    ? { reason: 'Drifted', detail: 'EC2 recommends rebalancing its Spot instance' }
    : undefined;
}

/** Oldest first, one node to a move. Gives the names of all stale machines, taken or not. */
export function takeStaleNodes(pass: Pass): Set<string> {
  const stale = pass.candidates().flatMap((candidate) => {
    const staleness = replacementCauseOf(pass.snapshot, candidate);
    return staleness ? [{ candidate, ...staleness }] : [];
  });
  const names = new Set(stale.map(({ candidate }) => candidate.machine.name));
  let trials = 0;
  let guard = new MoveGuard(pass.snapshot, 'Drifted');
  stale.sort((a, b) => createdAtMs(a.candidate.machine.claim) - createdAtMs(b.candidate.machine.claim));
  for (const { candidate, reason, detail } of stale) {
    const prefix = `it is ${reason.toLowerCase()} (${detail})`;
    if (!pass.isEligible(candidate, reason, prefix)) continue;
    const refusal =
      (reason === 'Drifted' ? guard.refusal(candidate) : undefined) ??
      (++trials > MOST_TRIALS ? 'it waits for the next pass' : replace(pass, candidate, { reason, detail }, names));
    if (refusal) pass.keep(candidate, `${prefix}, but ${refusal}`);
    else guard = new MoveGuard(pass.snapshot, 'Drifted');
  }
  return names;
}

function replace(
  pass: Pass,
  candidate: Candidate,
  staleness: ReplacementCause,
  stale: ReadonlySet<string>,
): string | undefined {
  const propose = (replacements: PlannedClaim[]): Proposal =>
    proposalOf([candidate], {
      ...staleness,
      replacements,
      savingsPerHour: candidate.machine.pricePerHour - likeliestPrice(replacements),
    });
  const successor = isStatic(candidate.pool) ? staticSuccessor(pass.snapshot, candidate) : [];
  if (typeof successor === 'string') return successor;
  // Room on other stale nodes is the last resort: a replacement proves the change before any old node goes.
  let first: Rehousing =
    successor.length > 0 ? { replacements: successor } : rehouse(pass.snapshot, [candidate], stale);
  if (first.refusal) first = rehouse(pass.snapshot, [candidate], NONE_CLOSED);
  const { replacements, refusal } = first.refusal ? first : completed(pass.snapshot, propose(first.replacements));
  if (refusal && !(staleness.reason === 'Expired' && mayGoFirst(pass.snapshot, candidate))) return refusal;
  pass.take(propose(replacements), [candidate]);
  return undefined;
}

/**
 * At a pool's limit an expired node has to go before its replacement can come, and then only one at a time.
 * A pool that is broken, or short of capacity, would bring no replacement at all.
 */
function mayGoFirst({ machines, ledger, nowMs }: Snapshot, { pool }: Candidate): boolean {
  const isInFlux = machines.some(
    ({ poolName, phase }) => poolName === pool.name && phase !== 'ready' && phase !== 'unusable',
  );
  const canLaunch = pool.problems.length === 0 && pool.types.length > 0;
  return !isInFlux && canLaunch && ledger.shunned.every(({ untilMs }) => untilMs <= nowMs);
}
