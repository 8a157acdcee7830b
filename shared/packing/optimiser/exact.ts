// The optimum for a few pods, by dynamic programming over every subset of them.
import { addSize, canShare, suits, totalSize } from './bin.ts';
import type { StepBudget } from './budget.ts';
import { affordable, charged } from './limit-use.ts';
import {
  type BinPlan,
  compareUnplaced,
  type Model,
  type Pattern,
  ROUNDING,
  type ShapeCount,
  type Type,
} from './model.ts';

/** Roughly the steps that `packExactly` takes: the ways to split each subset in two, and a look at each subset. */
export function exactSteps(demand: readonly ShapeCount[]): number {
  let splits = 1;
  let subsets = 1;
  for (const { count } of demand) {
    splits *= ((count + 1) * (count + 2)) / 2;
    subsets *= count + 1;
  }
  return splits / 3 + 30 * subsets;
}

/** A subset is a number whose digits, in a mixed radix, count the pods of each shape. */
class Subsets {
  readonly count: number;

  private readonly places: number[] = [];
  private readonly parts: Int32Array;

  constructor(private readonly demand: readonly ShapeCount[]) {
    let place = 1;
    for (const { count } of demand) {
      this.places.push(place);
      place *= count + 1;
    }
    this.count = place;
    this.parts = new Int32Array(place);
  }

  contents(subset: number): ShapeCount[] {
    const contents: ShapeCount[] = [];
    let rest = subset;
    for (const entry of this.demand) {
      const count = rest % (entry.count + 1);
      if (count > 0) contents.push({ shape: entry.shape, count });
      rest = (rest - count) / (entry.count + 1);
    }
    return contents;
  }

  /** The place value of the subset's highest digit. */
  lead(subset: number): number {
    return this.places.findLast((place) => place <= subset) ?? 1;
  }

  /** The parts that include one given pod, which must be in some bin. Valid until the next call. */
  partsOf(subset: number): Int32Array {
    const { parts, places } = this;
    const lead = this.lead(subset);
    parts[0] = lead;
    let length = 1;
    let rest = subset - lead;
    for (let at = places.length - 1; at >= 0; at--) {
      const place = places[at] ?? 1;
      const digit = Math.floor(rest / place);
      rest -= digit * place;
      for (let k = 0; k < length * digit; k++) parts[length + k] = (parts[k] ?? 0) + place;
      length *= digit + 1;
    }
    return parts.subarray(0, length);
  }
}

/** Ignores the limits. */
export function packExactly(model: Model, demand: readonly ShapeCount[], costOf: (type: Type) => number): Pattern[] {
  const subsets = new Subsets(demand);
  const { types } = model;
  const typeAt = new Int32Array(subsets.count);
  const alone = new Float64Array(subsets.count);
  const least = new Float64Array(subsets.count);
  const firstBin = new Int32Array(subsets.count);
  const total = new Float64Array(model.dimensionCount);
  for (let subset = 1; subset < subsets.count; subset++) {
    // A type that is too small for one pod fewer needs no second look.
    let at = typeAt[subset - subsets.lead(subset)] ?? 0;
    const contents = at < types.length ? subsets.contents(subset) : [];
    if (!canShare(contents)) at = types.length;
    total.fill(0);
    for (const { shape, count } of contents) addSize(total, shape, count);
    while (at < types.length && !suits(types[at], contents, total)) at++;
    const type = types[at];
    typeAt[subset] = at;
    alone[subset] = type ? costOf(type) : Infinity;
    let best = Infinity;
    const parts = subsets.partsOf(subset);
    for (let k = 0; k < parts.length; k++) {
      const part = parts[k] ?? 0;
      const cost = (alone[part] ?? 0) + (least[subset - part] ?? 0);
      if (cost >= best) continue;
      best = cost;
      firstBin[subset] = part;
    }
    least[subset] = best;
  }
  const patterns: Pattern[] = [];
  for (let subset = subsets.count - 1; subset > 0; subset -= firstBin[subset] || subset) {
    const part = firstBin[subset] ?? 0;
    const type = types[typeAt[part] ?? 0];
    if (type) patterns.push({ type, contents: subsets.contents(part) });
  }
  return patterns;
}

/** One way to place a subset of the pods: a bin, and a way to place the rest. */
interface PartialPlan {
  cost: number;
  limits: readonly number[];
  last?: { pattern: Pattern; rest: PartialPlan };
}

/** Adds the way unless another is as cheap and leaves as much of every limit. */
function keepIfUnbeaten(partials: PartialPlan[], partial: PartialPlan): PartialPlan[] {
  const beats = (a: PartialPlan, b: PartialPlan): boolean =>
    a.cost <= b.cost * (1 + ROUNDING) && a.limits.every((left, l) => left >= (b.limits[l] ?? 0));
  return partials.some((rival) => beats(rival, partial))
    ? partials
    : [...partials.filter((rival) => !beats(partial, rival)), partial];
}

/** Serves the most pods by priority within the limits, at the least cost. Undefined if the steps run out. */
export function packExactlyWithinLimits(
  model: Model,
  demand: readonly ShapeCount[],
  budget: StepBudget,
): BinPlan | undefined {
  const subsets = new Subsets(demand);
  const empty: PartialPlan = { cost: 0, limits: model.limits };
  const singles: Pattern[][] = [[]];
  const table: PartialPlan[][] = [[empty]];
  let best = { partial: empty, left: [...demand] };
  for (let subset = 1; subset < subsets.count; subset++) {
    singles.push(singleBins(model, subsets.contents(subset), empty));
    budget.spend(4 * model.types.length);
    let partials: PartialPlan[] = [];
    for (const part of subsets.partsOf(subset)) {
      for (const pattern of singles[part] ?? []) {
        for (const rest of table[subset - part] ?? []) {
          budget.spend(2 + partials.length);
          if (affordable(pattern.type, rest.limits) >= 1) partials = keepIfUnbeaten(partials, extended(rest, pattern));
        }
      }
      if (budget.isUsedUp) return undefined;
    }
    table.push(partials);
    const [partial] = partials.toSorted((a, b) => a.cost - b.cost);
    const left = subsets.contents(subsets.count - 1 - subset);
    if (partial && (compareUnplaced(left, best.left) || partial.cost - best.partial.cost) < 0) best = { partial, left };
  }
  const patterns: Pattern[] = [];
  for (let step = best.partial.last; step; step = step.rest.last) patterns.push(step.pattern);
  return { patterns, left: best.left };
}

function extended(rest: PartialPlan, pattern: Pattern): PartialPlan {
  return { cost: rest.cost + pattern.type.cost, limits: charged(rest.limits, pattern.type), last: { pattern, rest } };
}

function singleBins(model: Model, contents: ShapeCount[], empty: PartialPlan): Pattern[] {
  if (!canShare(contents)) return [];
  const total = totalSize(contents, model.dimensionCount);
  let partials: PartialPlan[] = [];
  for (const type of model.types)
    if (suits(type, contents, total)) partials = keepIfUnbeaten(partials, extended(empty, { type, contents }));
  return partials.flatMap((partial) => partial.last?.pattern ?? []);
}
