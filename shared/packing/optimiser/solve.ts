// The way in to the optimiser. prepare.ts splits a problem into parts, search.ts chooses the methods for each part, and
// spread-replicas.ts then spreads each item over the chosen bins.

import { sumOf } from '../../model/collections.ts';
import { StepBudget } from './budget.ts';
import { affordable, charged } from './limit-use.ts';
import type { Model, Pattern } from './model.ts';
import { prepare } from './prepare.ts';
import type { Problem, Solution } from './problem.ts';
import { findPlan } from './search.ts';
import { spreadReplicas } from './spread-replicas.ts';
import { looksShort } from './within-limits.ts';

/** The steps of a full search: about half a second of CPU. */
const FULL_STEPS = 18e6;
/** A small problem gets fewer. */
const BASE_STEPS = 400_000;
const STEPS_PER_POD = 15_000;
const SPREAD_STEPS = 3e6;
/** Enough to spread a few nodes' pods, whatever the effort. */
const LEAST_SPREAD_STEPS = 50_000;

/** The cheapest plan found within the limits. The same problem always gives the same solution. */
export function solve(problem: Problem): Solution {
  // Limits seldom bind, and without them far more types are dominated and parts independent.
  const unlimited = prepare(problem, false);
  let plans = looksShort(unlimited, problem.limits) ? undefined : solveParts(unlimited, problem.effort, problem.limits);
  plans ??= solveParts(prepare(problem, true), problem.effort, []) ?? [];
  const budget = new StepBudget(Math.max(LEAST_SPREAD_STEPS, SPREAD_STEPS * problem.effort));
  const patterns = plans.flatMap((plan, at) =>
    spreadReplicas(plan, problem.items, budget.part(1 / (plans.length - at))),
  );
  const unplaced = problem.items.map((item) => item.count);
  const bins = patterns.map(({ type, contents }) => {
    for (const { shape, count } of contents) unplaced[shape.id] = (unplaced[shape.id] ?? 0) - count;
    const items = contents.map(({ shape, count }) => ({ item: shape.id, count }));
    return { binType: type.binType, contents: items.sort((a, b) => a.item - b.item) };
  });
  return { bins, unplaced };
}

/** A plan for each part, or undefined as soon as they break one of `watched`, which the parts know nothing of. */
function solveParts(parts: Model[], effort: number, watched: readonly number[]): Pattern[][] | undefined {
  const wanted = parts.map((part) =>
    Math.min(FULL_STEPS, BASE_STEPS + STEPS_PER_POD * sumOf(part.shapes, (shape) => shape.count)),
  );
  const weights = parts.map((part, at) => (wanted[at] ?? 0) * Math.sqrt(part.shapes.length));
  const allWanted = sumOf(wanted, (steps) => steps);
  const budget = new StepBudget(effort * Math.min(FULL_STEPS, allWanted));
  let weightLeft = sumOf(weights, (weight) => weight);
  let left = watched;
  const plans: Pattern[][] = [];
  for (const [at, part] of parts.entries()) {
    const { patterns } = findPlan(part, budget.part((weights[at] ?? 0) / weightLeft));
    weightLeft -= weights[at] ?? 0;
    for (const { type } of patterns) {
      if (affordable(type, left) < 1) return undefined;
      left = charged(left, type);
    }
    plans.push(patterns);
  }
  return plans;
}
