import { consolidatableAtMs } from '../guards/consolidate-after.ts';
import { MoveGuard } from '../guards/node.ts';
import { sumOf } from '../model/collections.ts';
import { MINUTE_MS } from '../model/duration.ts';
import type { Proposal } from '../model/move.ts';
import { type Candidate, candidateOf } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { OPENING, roundsOf, STRETCH } from './candidate-sets.ts';
import { Effort } from './effort.ts';
import { SavingCeiling } from './max-savings.ts';
import type { Pass } from './pass.ts';
import { completed, podsToMove, proposalOf, type Rehousing, rehouse } from './replacements.ts';
import {
  appraise,
  disruptionCostOf,
  likeliestPrice,
  priceOfCandidates,
  ROUNDING,
  smallSavingRefusal,
} from './savings.ts';
import { wasteOf } from './waste.ts';

/**
 * A larger move wins if each further pod saves this share of what the best move's pods do.
 * Its nodes pack better, and need no second move.
 */
const MARGINAL_SHARE = 0.5;

interface Find {
  candidates: readonly Candidate[];
  proposal: Proposal;
  saving: number;
  disturbance: number;
}

/** Takes the moves that save the most for each pod moved, while budgets last. Gives false if it ran out of effort. */
export function takeUnderutilizedNodes(pass: Pass, excluded: ReadonlySet<string>): boolean {
  const eligible = pass
    .candidates()
    .filter((candidate) => !excluded.has(candidate.machine.name) && pass.isOccupied(candidate))
    .filter((candidate) => pass.isEligible(candidate, 'Underutilized'));
  let ranked = eligible
    .map((candidate) => ({ candidate, waste: wasteOf(candidate) / disruptionCostOf(candidate.machine) }))
    .sort((a, b) => b.waste - a.waste)
    .map(({ candidate }) => candidate);
  const effort = new Effort(pass.snapshot, ranked, OPENING, STRETCH);
  const search = new Search(pass, effort);

  while (!effort.isSpent()) {
    const best = search.bestAmong(ranked);
    if (!best) break;
    pass.take(best.proposal, best.candidates);
    ranked = ranked.filter((candidate) => !best.candidates.includes(candidate));
  }
  const isComplete = !effort.isSpent();
  // The nodes that the search did not reach still get their reasons.
  for (const candidate of ranked) search.mayTake(candidate);
  return isComplete;
}

class Search {
  /** Room only shrinks during a pass, so a set that failed once is not tried again. */
  private readonly failed = new Set<string>();
  /** And budgets only shrink, so a node that was refused stays so. */
  private readonly refused = new Set<Candidate>();
  /** Nodes inside their consolidateAfter: their load is still changing, so a move may not count on their room. */
  private readonly unsettled: Set<string>;
  /** Those that the guards allowed since the last move was taken. */
  private allowed?: { snapshot: Snapshot; guard: MoveGuard; candidates: Set<Candidate> };
  private ceiling?: SavingCeiling;

  constructor(
    private readonly pass: Pass,
    private readonly effort: Effort,
  ) {
    const { snapshot } = pass;
    const isUnsettled = ({ machine, pool }: Candidate): boolean => {
      const quietAt = consolidatableAtMs(machine, pool, snapshot.nowMs);
      return quietAt > snapshot.nowMs && quietAt < Infinity;
    };
    const candidates = snapshot.machines.flatMap((machine) => candidateOf(snapshot, machine) ?? []);
    this.unsettled = new Set(candidates.filter(isUnsettled).map(({ machine }) => machine.name));
  }

  /** Records the reason when a guard refuses the node. */
  mayTake(candidate: Candidate): boolean {
    const { snapshot } = this.pass;
    if (this.refused.has(candidate)) return false;
    if (this.allowed?.snapshot !== snapshot)
      this.allowed = { snapshot, guard: new MoveGuard(snapshot, 'Underutilized'), candidates: new Set() };
    if (this.allowed.candidates.has(candidate)) return true;
    this.effort.spendOnGuards();
    const refusal = this.allowed.guard.refusal(candidate);
    (refusal ? this.refused : this.allowed.candidates).add(candidate);
    if (refusal) this.pass.keep(candidate, refusal);
    return !refusal;
  }

  /** The best move of the first round that finds any. */
  bestAmong(ranked: readonly Candidate[]): Find | undefined {
    const sieve = { mayTake: this.mayTake.bind(this), mightPay: this.mightPay.bind(this) };
    const pace = { minute: Math.floor(this.pass.snapshot.nowMs / MINUTE_MS), stretchesPerPass: this.effort.stretches };
    for (const sets of roundsOf(ranked, sieve, pace)) {
      const distinct = new Map(sets.map((set) => this.admitted(set)).map((set) => [keyOfSet(set), set]));
      const finds = [...distinct.values()].flatMap((set) => this.tryMove(set) ?? []);
      const best = bestOf(finds);
      if (best) return this.withoutPassengers(best);
      if (this.effort.isSpent()) break;
    }
    return undefined;
  }

  /** Records the reason when one node could not. */
  private mightPay(candidates: readonly Candidate[]): boolean {
    const [first, second] = candidates;
    if (!first) return false;
    if (priceOfCandidates(candidates) === 0) return true;
    this.ceiling ??= new SavingCeiling(this.pass.snapshot);
    const refusal = smallSavingRefusal(candidates, this.ceiling.of(candidates));
    if (refusal && !second && !this.failed.has(keyOfSet(candidates))) this.pass.keep(first, refusal);
    return !refusal;
  }

  /** A node that would only be swapped for its like adds evictions and no saving. */
  private withoutPassengers(find: Find): Find {
    let best = find;
    for (const candidate of find.candidates) {
      const hasTwin = best.proposal.replacements.some(
        (purchase) => likeliestPrice([purchase]) >= candidate.machine.pricePerHour,
      );
      const smaller = hasTwin ? this.tryMove(best.candidates.filter((other) => other !== candidate)) : undefined;
      if (smaller && smaller.saving >= best.saving - ROUNDING) best = smaller;
    }
    return best;
  }

  private admitted(set: readonly Candidate[]): Candidate[] {
    if (set.length <= 1) return [...set];
    const guard = new MoveGuard(this.pass.snapshot, 'Underutilized');
    for (const candidate of set) guard.admit(candidate);
    return guard.candidates;
  }

  private tryMove(candidates: readonly Candidate[]): Find | undefined {
    const [first, second] = candidates;
    if (!first || this.failed.has(keyOfSet(candidates)) || this.effort.isSpent()) return undefined;
    this.effort.spendOnTrial(this.pass.snapshot, podsToMove(candidates).length);
    const outcome = weigh(this.pass.snapshot, candidates, this.unsettled);
    if (typeof outcome !== 'string') {
      return {
        candidates,
        proposal: outcome,
        saving: outcome.savingsPerHour,
        disturbance: sumOf(candidates, ({ machine }) => disruptionCostOf(machine)),
      };
    }
    this.failed.add(keyOfSet(candidates));
    if (!second) this.pass.keep(first, outcome);
    return undefined;
  }
}

function bestOf(finds: readonly Find[]): Find | undefined {
  const rate = (find: Find): number => find.saving / find.disturbance;
  const [thriftiest] = finds.toSorted((a, b) => rate(b) - rate(a));
  if (!thriftiest) return undefined;
  const gain = (find: Find): number => find.saving - find.disturbance * rate(thriftiest) * MARGINAL_SHARE;
  return finds.reduce((a, b) => (gain(b) > gain(a) + ROUNDING ? b : a), thriftiest);
}

function keyOfSet(candidates: readonly Candidate[]): string {
  return candidates.map(({ name }) => name).join();
}

/** Gives the move that removes these nodes, or the reason why there is none. */
function weigh(
  snapshot: Snapshot,
  candidates: readonly Candidate[],
  unsettled: ReadonlySet<string>,
): Proposal | string {
  let rehousing = rehouse(snapshot, candidates, unsettled);
  if (needsMore(rehousing) && unsettled.size > 0 && !needsMore(rehouse(snapshot, candidates, new Set()))) {
    // The scheduler would use that room anyway, and leave any replacement empty.
    return 'its pods would fit on nodes that are still within consolidateAfter';
  }
  // Twice at most: once as planned, and once more if the planner would add to it.
  for (let round = 0; round < 2 && !rehousing.refusal; round++) {
    if (rehousing.loss) return rehousing.loss;
    const appraisal = appraise(snapshot, candidates, rehousing.replacements);
    if ('refusal' in appraisal) return appraisal.refusal;
    const detail = describe(candidates, appraisal.replacements.length, appraisal.savingsPerHour);
    const proposal = proposalOf(candidates, { reason: 'Underutilized', detail, ...appraisal });
    rehousing = completed(snapshot, proposal);
    if (!rehousing.refusal && rehousing.replacements.length === proposal.replacements.length)
      return rehousing.loss ?? proposal;
  }
  return rehousing.refusal ?? 'its pods would need more room than it can be sure of';
}

function needsMore({ replacements, refusal }: Rehousing): boolean {
  return replacements.length > 0 || refusal !== undefined;
}

function describe(candidates: readonly Candidate[], replacements: number, saving: number): string {
  const room =
    replacements === 0 ? 'other nodes' : replacements === 1 ? 'one cheaper node' : `${replacements} cheaper nodes`;
  return `${candidates.length === 1 ? 'its' : 'their'} pods fit on ${room}, which saves $${saving.toFixed(4)} of $${priceOfCandidates(candidates).toFixed(4)} an hour`;
}
