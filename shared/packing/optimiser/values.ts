// First estimates of what each pod costs to place, before any search has run.

import { sumOf } from '../../model/collections.ts';
import { leastPerPod, totalSize } from './bin.ts';
import { fixedSequence, StepBudget } from './budget.ts';
import { demandOf, type Model, type Shape, type ShapeCount, type Type } from './model.ts';
import { type Column, CoveringProgram } from './simplex.ts';
import { trialTypesOf } from './trial-types.ts';

export type Values = ReadonlyMap<Shape, number>;

/** What the searches share. */
export interface Search {
  model: Model;
  values: Values;
  /** The types worth filling on trial. */
  trialTypes: readonly Type[];
  /** How much each dimension matters when a bin of this type is filled. */
  weightsOf: (type: Type) => Float64Array;
  random: () => number;
}

/** Ample for a program with one row per dimension. */
const FRACTIONAL_STEPS = 2e6;
const FRACTIONAL_ROWS = 32;
/** A dimension that is not scarce over all bins can still fill up in one. */
const LEAST_WEIGHT = 0.1;
/** Pods that fit badly on their own get a little extra value, so that they are placed while partners remain. */
const SOLO_SHARE = 0.07;

export function worthOf(contents: readonly ShapeCount[], values: Values): number {
  return sumOf(contents, ({ shape, count }) => count * (values.get(shape) ?? 0));
}

export function dot(prices: Float64Array, amounts: Float64Array): number {
  let sum = 0;
  for (let d = 0; d < prices.length; d++) if (prices[d]) sum += (prices[d] ?? 0) * (amounts[d] ?? 0);
  return sum;
}

export function priceOfSize({ dimensions, sizes }: Shape, prices: Float64Array): number {
  let sum = 0;
  for (let k = 0; k < dimensions.length; k++) sum += (prices[dimensions[k] ?? 0] ?? 0) * (sizes[k] ?? 0);
  return sum;
}

/** The price of a unit of each dimension, if pods could be split across bins and bins bought in fractions. */
export function fractionalPrices(
  bins: readonly { cost: number; capacity: Float64Array }[],
  total: Float64Array,
): Float64Array {
  const leastCost = (d: number): number =>
    bins.reduce(
      (least, { cost, capacity }) => Math.min(least, (cost * (total[d] ?? 0)) / (capacity[d] ?? 0)),
      Infinity,
    );
  const dimensions = [...total.keys()]
    .filter((d) => total[d])
    .map((d) => ({ d, cost: leastCost(d) }))
    .sort((a, b) => b.cost - a.cost)
    .slice(0, FRACTIONAL_ROWS);
  const rows = [...dimensions.keys()];
  // Each target is scaled to the number of bins that it roughly needs, which keeps the entries near one.
  const scale = Math.max(1, (dimensions[0]?.cost ?? 0) / (bins[bins.length >> 1]?.cost ?? 1));
  const program = new CoveringProgram<Column>(
    rows.map(() => scale),
    (2 * sumOf(dimensions, ({ cost }) => cost)) / scale,
  );
  for (const { cost, capacity } of bins) {
    program.add({
      cost,
      rows,
      amounts: dimensions.map(({ d }) => scale * Math.min(1e3, (capacity[d] ?? 0) / (total[d] ?? 1))),
    });
  }
  program.optimise(new StepBudget(FRACTIONAL_STEPS));
  const prices = new Float64Array(total.length);
  for (const [row, { d }] of dimensions.entries())
    prices[d] = (Math.max(0, program.duals[row] ?? 0) * scale) / (total[d] ?? 1);
  return prices;
}

/** Each pod's size at these prices, marked up for the best type that it fits. No pattern is worth more than its bin. */
export function fractionalValues(shapes: readonly Shape[], types: readonly Type[], prices: Float64Array): Values {
  const markups = types
    .map((type) => ({ type, markup: type.cost / dot(prices, type.capacity) }))
    .filter(({ markup }) => Number.isFinite(markup))
    .sort((a, b) => a.markup - b.markup);
  const markupOf = (shape: Shape): number => markups.find(({ type }) => shape.fits[type.id])?.markup ?? 0;
  return new Map(shapes.map((shape) => [shape, markupOf(shape) * priceOfSize(shape, prices)]));
}

export function searchOf(model: Model): Search {
  const prices = fractionalPrices(model.types, totalSize(demandOf(model), model.dimensionCount));
  const values = estimateValues(model, prices);
  const usage = usageOf(model, values);
  const weights: Float64Array[] = [];
  // Weighing each dimension by its share of the bin's price makes them all fill at the same pace.
  const weightsOf = ({ id, capacity }: Type): Float64Array => {
    if (weights[id]) return weights[id];
    const whole = dot(prices, capacity);
    weights[id] = usage.map(
      (share, d) => share * LEAST_WEIGHT + (((prices[d] ?? 0) * (capacity[d] ?? 0)) / whole || 0),
    );
    return weights[id];
  };
  const trialTypes = trialTypesOf(model, ({ cost, capacity }) => cost / (dot(prices, capacity) || 1));
  return { model, values, trialTypes, weightsOf, random: fixedSequence() };
}

function estimateValues({ shapes, types }: Model, prices: Float64Array): Values {
  const pods = sumOf(shapes, (shape) => shape.count);
  const fractional = fractionalValues(shapes, types, prices);
  return new Map(
    shapes.map((shape) => {
      const solo = leastPerPod(shape, types, ({ cost }) => cost, pods);
      return [shape, (1 - SOLO_SHARE) * (fractional.get(shape) ?? 0) + SOLO_SHARE * solo];
    }),
  );
}

/** Per dimension, the share of all value that takes room in it. One host port must not weigh as much as CPU. */
function usageOf(model: Model, values: Values): Float64Array {
  const usage = new Float64Array(model.dimensionCount);
  const total = worthOf(demandOf(model), values);
  for (const shape of model.shapes) {
    const share = (shape.count * (values.get(shape) ?? 0)) / total;
    for (const d of shape.dimensions) usage[d] = (usage[d] ?? 0) + share;
  }
  return usage;
}
