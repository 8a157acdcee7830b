// If no pattern is worth more than its bin's price, no plan costs less than all the pods are worth.
// Each bound below is one way to give the pods such values.

import { sumOf } from '../../model/collections.ts';
import { leastPerPod, totalSize } from './bin.ts';
import { branchAndBound } from './branch.ts';
import { StepBudget } from './budget.ts';
import { MOST_ROWS, relax } from './columns.ts';
import { exactSteps, packExactly } from './exact.ts';
import { demandOf, type Model, ROUNDING, type Shape } from './model.ts';
import { prepare } from './prepare.ts';
import type { Problem } from './problem.ts';
import { fractionalPrices, fractionalValues, searchOf, worthOf } from './values.ts';

const EXACT_STEPS = 1e6;
const LINEAR_STEPS = 20e6;

/**
 * No plan that places every pod costs less than this. Pods that no bin type fits are left out, and the limits are
 * ignored. It is the optimum itself for a few pods; `effort` sets how tight it is for many.
 */
export function lowerBound(problem: Problem): number {
  const parts = prepare({ ...problem, limits: [] }, false);
  const budget = new StepBudget(LINEAR_STEPS * problem.effort);
  let bound = 0;
  for (const [at, part] of parts.entries()) bound += boundOf(part, budget.part(1 / (parts.length - at)));
  return bound * (1 - ROUNDING);
}

function boundOf(model: Model, budget: StepBudget): number {
  const demand = demandOf(model);
  if (exactSteps(demand) <= EXACT_STEPS) {
    const patterns = packExactly(model, demand, (type) => type.price);
    return sumOf(patterns, ({ type }) => type.price);
  }
  return Math.max(fractionalBound(model), loneShapeBound(model), linearBound(model, budget));
}

/** As if pods could be split across bins. */
function fractionalBound(model: Model): number {
  const demand = demandOf(model);
  const total = totalSize(demand, model.dimensionCount);
  // Room beyond the whole demand is of no use, and leaving it out tightens the bound.
  const types = model.types.map((type) => ({
    ...type,
    capacity: type.capacity.map((room, d) => Math.min(room, total[d] ?? 0)),
  }));
  const priced = types.map((type) => ({ ...type, cost: type.price }));
  return worthOf(demand, fractionalValues(model.shapes, priced, fractionalPrices(types, total)));
}

/** The most expensive shape by itself, which matters when its pods must each have a bin. */
function loneShapeBound({ shapes, types }: Model): number {
  const costOf = (shape: Shape): number =>
    leastPerPod(shape, types, ({ price }) => price, Math.min(shape.count, shape.maxPerBin)) * shape.count;
  return shapes.reduce((bound, shape) => Math.max(bound, costOf(shape)), 0);
}

/** The duals of the cutting-stock program, scaled down until no pattern can beat its price: Farley's bound. */
function linearBound(model: Model, budget: StepBudget): number {
  const unit = model.types[0]?.price ?? 0;
  if (model.shapes.length > MOST_ROWS || unit <= 0 || budget.isUsedUp) return 0;
  const types = model.types.map((type) => ({ ...type, cost: type.price / unit }));
  const demand = demandOf(model);
  const { duals } = relax(searchOf({ ...model, types }), demand, [], [], budget.part(0.5));
  const offers = demand.map((entry) => ({ ...entry, value: duals.get(entry.shape) ?? 0 }));
  let excess = 1.001;
  for (const [at, type] of types.entries()) {
    const share = budget.part(Math.min(1, 4 / (types.length - at)));
    excess = branchAndBound(type, offers, excess * type.cost, share).ceiling / type.cost;
  }
  return (unit * worthOf(demand, duals)) / excess;
}
