import type { StepBudget } from './budget.ts';
import { MOST_ROWS, relax, roundOff } from './columns.ts';
import { exactSteps, packExactly, packExactlyWithinLimits } from './exact.ts';
import { emptyIntoGaps, repack } from './improve.ts';
import { type BinPlan, better, contentsOf, costOf, demandOf, type Model, type ShapeCount } from './model.ts';
import { buildRepeatedly } from './passes.ts';
import { placeByPriority } from './top-up.ts';
import { type Search, searchOf } from './values.ts';
import { packWithinLimits } from './within-limits.ts';

/** Up to this many steps the exact search runs whatever the effort: about nine unlike pods. */
const ALWAYS_EXACT = 25_000;
/** The exact search's steps are cheap, but its tables grow with them. */
const MOST_EXACT = 3e6;
/** A plan of fewer bins gains nothing from the linear program. */
const FEWEST_BINS = 8;
/** Searching stops this close to the linear program's cost. */
const GOOD_ENOUGH = 1.001;

/** The best plan found for one independent part of a problem. */
export function findPlan(model: Model, budget: StepBudget): BinPlan {
  const demand = demandOf(model);
  const steps = exactSteps(demand);
  if (steps <= Math.max(ALWAYS_EXACT, Math.min(MOST_EXACT, 2 * budget.left))) {
    if (model.limits.length === 0) {
      budget.spend(steps);
      return { patterns: packExactly(model, demand, (type) => type.cost), left: [] };
    }
    const plan = packExactlyWithinLimits(model, demand, budget.part(0.7));
    if (plan) return plan;
  }
  const search = searchOf(model);
  if (model.limits.length === 0) return refine(search, demand, undefined, budget);
  const limited = packWithinLimits(search, budget.part(0.6));
  const refined = refine(search, contentsOf(limited.patterns), { patterns: limited.patterns, left: [] }, budget);
  // The cheaper plan may have left some of the limits free.
  return placeByPriority(search, refined.patterns, limited.left, budget);
}

/** Looks for the cheapest plan for the demand. Under limits, `known` is one that serves all of it. */
function refine(search: Search, demand: ShapeCount[], known: BinPlan | undefined, budget: StepBudget): BinPlan {
  const { limits } = search.model;
  const share = demand.length <= MOST_ROWS ? 0.3 : 0.6;
  const built = buildRepeatedly(search, demand, budget.part(share));
  let best = known ? better(known, built) : built;
  let floor = 0;
  // With far fewer bins than shapes, the program's solution is all small fractions, which round badly.
  if (
    demand.length <= MOST_ROWS &&
    best.patterns.length >= Math.max(FEWEST_BINS, demand.length / 2) &&
    !budget.isUsedUp
  ) {
    const rootBudget = budget.part(0.45);
    const root = relax(search, demand, limits, best.patterns, rootBudget);
    if (!rootBudget.isUsedUp) floor = root.cost * GOOD_ENOUGH;
    if (costOf(best.patterns) > floor) best = better(best, roundOff(search, demand, root, floor, budget.part(0.6)));
  }
  if (costOf(best.patterns) <= floor) return best;
  const compacted = emptyIntoGaps(search, best.patterns, budget.part(0.2));
  const repacked = repack(search, compacted, floor, budget.part(0.9));
  return { patterns: emptyIntoGaps(search, repacked, budget), left: best.left };
}
