import type { StepBudget } from './budget.ts';
import { exactSteps, packExactly } from './exact.ts';
import { buildGreedily } from './greedy.ts';
import { limitsAfter, type ModelType, type Pattern, type ShapeCount } from './model.ts';
import type { Search } from './values.ts';

export interface Rebuild {
  demand: ShapeCount[];
  limits: readonly number[];
  /** What the pods cost now. */
  ceiling: number;
  /** The types that have been part of the plan. */
  proven: ReadonlySet<ModelType>;
}

/** Pods are repacked exactly if that takes no more steps than this. */
const EXACT_STEPS = 6000;

/** A packing of all the pods within the limits, at any cost, or undefined. Random values and types vary it. */
export function rebuild(search: Search, task: Rebuild, budget: StepBudget): Pattern[] | undefined {
  const { model, random } = search;
  const { demand, limits } = task;
  const steps = exactSteps(demand);
  if (steps <= EXACT_STEPS) {
    budget.spend(steps);
    const patterns = packExactly(model, demand, (type) => type.cost);
    if (limitsAfter(limits, patterns).every((left) => left >= 0)) return patterns;
  }
  const noise = 0.3 * random() ** 2;
  const values = new Map(demand.map(({ shape }) => [shape, (search.values.get(shape) ?? 0) * (1 + noise * random())]));
  const shortlist = model.types.filter(
    (type) => type.cost <= task.ceiling && random() < (task.proven.has(type) ? 0.6 : 8 / model.types.length),
  );
  const limitWeight = limits.length > 0 && random() < 0.5 ? random() : 0;
  const plan = buildGreedily({ ...search, values }, { demand, limits, limitWeight, shortlist }, budget);
  return plan.left.length === 0 ? plan.patterns : undefined;
}
