// Sequential value correction: greedy passes, each of which learns from where the last one wasted room.
import { Progress, type StepBudget } from './budget.ts';
import { buildGreedily } from './greedy.ts';
import { type BinPlan, better, costOf, type ShapeCount } from './model.ts';
import { type Search, type Values, worthOf } from './values.ts';

/** Passes without a gain before stopping. One that takes less than `FULL_PASS_STEPS` counts as part of a pass. */
const FLAT_PASSES = 5;
const FULL_PASS_STEPS = 100_000;
/** The premiums tried for the shape that needs the most bins. */
const MILD_URGENCY = 0.3;
const STRONG_URGENCY = 1;
/** The power of its bins' markup by which a pod's value changes after a pass. */
const CORRECTION = 0.6;
const MOST_MARKUP = 4;
/** A pod that was left unplaced counts as if its bin cost this many times its value. */
const UNPLACED_MARKUP = 1.5;

/** The best of as many passes as the steps allow, and at least one. */
export function buildRepeatedly(search: Search, demand: readonly ShapeCount[], budget: StepBudget): BinPlan {
  let passSteps = 0;
  const pass = (values: Values): { values: Values; plan: BinPlan } => {
    const before = budget.left;
    const task = { demand: pressingFirst(demand, values, search.values), limits: search.model.limits, limitWeight: 0 };
    const plan = buildGreedily({ ...search, values }, task, budget);
    budget.spend(500 + 20 * demand.length);
    passSteps = before - budget.left;
    return { values, plan };
  };
  let last = pass(withUrgency(search.values, demand, MILD_URGENCY));
  if (!budget.isUsedUp && demand.some((entry) => extraBins(entry) > 0)) {
    const other = pass(withUrgency(search.values, demand, STRONG_URGENCY));
    if (better(last.plan, other.plan) === other.plan) last = other;
  }
  let best = last.plan;
  for (const progress = new Progress(FLAT_PASSES); !progress.stalled && budget.left > passSteps / 2; ) {
    last = pass(corrected(last.values, last.plan, demand));
    best = better(best, last.plan);
    progress.note(costOf(last.plan.patterns), Math.min(1, passSteps / FULL_PASS_STEPS));
  }
  return best;
}

/** By how far their value has risen, and between equals the larger first. */
function pressingFirst(demand: readonly ShapeCount[], values: Values, original: Values): ShapeCount[] {
  return demand
    .map((entry) => ({ entry, rank: (values.get(entry.shape) ?? 0) ** 1.02 / (original.get(entry.shape) ?? 1) }))
    .sort((a, b) => b.rank - a.rank)
    .map(({ entry }) => entry);
}

function extraBins({ shape, count }: ShapeCount): number {
  return Math.ceil(count / shape.maxPerBin) - 1;
}

/** A shape that needs many bins must be in each from the start, or its last pods end up in bins of their own. */
function withUrgency(values: Values, demand: readonly ShapeCount[], premium: number): Values {
  const most = demand.reduce((bins, entry) => Math.max(bins, extraBins(entry)), 1);
  return new Map(
    demand.map((entry) => [entry.shape, (values.get(entry.shape) ?? 0) * (1 + (premium * extraBins(entry)) / most)]),
  );
}

/** Moves each pod's value towards its share of what its bins cost, so those left for wasteful bins go earlier. */
function corrected(values: Values, plan: BinPlan, demand: readonly ShapeCount[]): Values {
  const markups = new Map(plan.left.map(({ shape, count }) => [shape, count * UNPLACED_MARKUP]));
  for (const { type, contents } of plan.patterns) {
    const markup = Math.min(MOST_MARKUP, type.cost / worthOf(contents, values));
    for (const { shape, count } of contents) markups.set(shape, (markups.get(shape) ?? 0) + count * markup);
  }
  return new Map(
    demand.map(({ shape, count }) => [
      shape,
      (values.get(shape) ?? 0) * ((markups.get(shape) ?? count) / count) ** CORRECTION,
    ]),
  );
}
