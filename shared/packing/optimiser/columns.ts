// The cutting-stock linear program, solved by column generation and rounded to whole bins.

import { sumOf } from '../../model/collections.ts';
import { cheapestType, roomBySize } from './bin.ts';
import { branchAndBound } from './branch.ts';
import { Progress, type StepBudget } from './budget.ts';
import { fill, knapsackItemOf } from './fill.ts';
import { buildGreedily } from './greedy.ts';
import { affordable, charged, limitsAfter } from './limit-use.ts';
import {
  type BinPlan,
  better,
  contentsOf,
  costOf,
  type Pattern,
  type ShapeCount,
  type Type,
  without,
} from './model.ts';
import { type Column, CoveringProgram } from './simplex.ts';
import { type Search, type Values, worthOf } from './values.ts';

export interface Relaxation {
  /** Fractions of bins that cover the demand. */
  parts: { pattern: Pattern; amount: number }[];
  cost: number;
  /** What one more pod of each shape would cost. */
  duals: Values;
  /** Patterns worth starting from next time. */
  startingPatterns: Pattern[];
}

interface PatternColumn extends Column {
  pattern: Pattern;
}

/** The work of a pivot grows with the square of the shapes; past this many, greedy passes do better. */
export const MOST_ROWS = 160;
/** A pattern must beat its cost by this share to be worth a column. */
const WORTHWHILE = 3e-4;
const COLUMNS_PER_ROW = 4;
/** Rounds in a row that may find nothing before the program counts as solved. */
const EMPTY_ROUNDS = 2;
/** Rounds in a row that may gain next to nothing before it counts as solved. */
const FLAT_ROUNDS = 40;
/** Leaving a pod out costs this many times the most expensive bin. */
const UNPLACED_PENALTY = 100;

export function relax(
  search: Search,
  demand: readonly ShapeCount[],
  limits: readonly number[],
  start: readonly Pattern[],
  budget: StepBudget,
): Relaxation {
  const types = search.model.types.filter((type) => affordable(type, limits) >= 1);
  // A limit's row is scaled so that no type takes more than one unit of it.
  const limitRows = limits
    .map((left, l) => ({ l, left, unit: types.reduce((most, type) => Math.max(most, type.limitUse[l] ?? 0), 0) }))
    .filter(({ left, unit }) => unit > 0 && Number.isFinite(left));
  const targets = [...demand.map((entry) => entry.count), ...limitRows.map(({ left, unit }) => -left / unit)];
  const program = new CoveringProgram<PatternColumn>(targets, UNPLACED_PENALTY * (types.at(-1)?.cost ?? 1));
  const rowOf = new Map(demand.map(({ shape }, row) => [shape, row]));
  const limitAmounts = (type: Type): number[] => limitRows.map(({ l, unit }) => -(type.limitUse[l] ?? 0) / unit);
  const add = (pattern: Pattern): void =>
    program.add({
      pattern,
      cost: pattern.type.cost,
      rows: [
        ...pattern.contents.map(({ shape }) => rowOf.get(shape) ?? 0),
        ...limitRows.map((_, at) => demand.length + at),
      ],
      amounts: [...pattern.contents.map(({ count }) => count), ...limitAmounts(pattern.type)],
    });
  const fullCost = (type: Type): number =>
    limitAmounts(type).reduce((sum, amount, at) => sum - amount * (program.duals[demand.length + at] ?? 0), type.cost);

  for (const pattern of initialPatterns(search, types, demand, limits, start, budget)) add(pattern);
  program.optimise(budget);
  const pricer = { search, demand, estimates: types.map((type) => ({ type, ratio: Infinity })), fullCost };
  const progress = new Progress(FLAT_ROUNDS);
  for (let emptyRounds = 0, round = 0; emptyRounds < EMPTY_ROUNDS && !progress.stalled && !budget.isUsedUp; round++) {
    const patterns = improvingPatterns(pricer, program.duals, emptyRounds > 0 || round % 8 === 0, budget);
    emptyRounds = patterns.length > 0 ? 0 : emptyRounds + 1;
    if (round % 4 === 3) program.trim(COLUMNS_PER_ROW * targets.length + 16);
    for (const pattern of patterns) add(pattern);
    program.optimise(budget);
    progress.note(sumOf(targets.keys(), (row) => (targets[row] ?? 0) * (program.duals[row] ?? 0)));
  }
  const parts = program.solution().map(({ column, amount }) => ({ pattern: column.pattern, amount }));
  return {
    parts,
    cost: sumOf(parts, ({ pattern, amount }) => pattern.type.cost * amount),
    duals: new Map(demand.map(({ shape }, row) => [shape, Math.max(0, program.duals[row] ?? 0)])),
    startingPatterns: [
      ...parts.map(({ pattern }) => pattern),
      ...program.trim(2 * targets.length).map(({ pattern }) => pattern),
    ],
  };
}

/** Earlier patterns cut down to the demand, and for each shape alone the pattern with the least cost per pod. */
function initialPatterns(
  search: Search,
  types: Type[],
  demand: readonly ShapeCount[],
  limits: readonly number[],
  start: readonly Pattern[],
  budget: StepBudget,
): Pattern[] {
  const counts = new Map(demand.map(({ shape, count }) => [shape, count]));
  const patterns = [...new Set(start)].flatMap((pattern) => cutDown(search, pattern, counts, limits) ?? []);
  for (const { shape, count } of demand) {
    let best: { type: Type; count: number } | undefined;
    for (const type of types) {
      const most = shape.fits[type.id] ? Math.min(count, shape.maxPerBin, roomBySize(shape, type.capacity)) : 0;
      if (most > 0 && (!best || type.cost / most < best.type.cost / best.count)) best = { type, count: most };
    }
    if (best) patterns.push({ type: best.type, contents: [{ shape, count: best.count }] });
  }
  budget.spend(patterns.length * (types.length + 50));
  return patterns;
}

function cutDown(search: Search, pattern: Pattern, counts: Values, limits: readonly number[]): Pattern | undefined {
  const whole = pattern.contents.every(({ shape, count }) => count <= (counts.get(shape) ?? 0));
  if (whole && affordable(pattern.type, limits) >= 1) return pattern;
  const contents = pattern.contents
    .map(({ shape, count }) => ({ shape, count: Math.min(count, counts.get(shape) ?? 0) }))
    .filter(({ count }) => count > 0);
  const type = contents.length > 0 ? cheapestType(search.model, contents, limits) : undefined;
  return type && { type, contents };
}

interface Pricer {
  search: Search;
  demand: readonly ShapeCount[];
  estimates: { type: Type; ratio: number }[];
  /** A type's cost, with what its use of the limits is worth. */
  fullCost: (type: Type) => number;
}

/** The types that showed most promise last time, when not all are tried. */
const MOST_PROMISING = 12;
/** A type whose greedy fill is worth this share of its cost gets a closer look, of at most so many steps. */
const PROMISING = 0.85;
const BRANCH_STEPS = 12_000;

/** Patterns whose pods are worth more than their bin at these duals. */
function improvingPatterns(
  { search, demand, estimates, fullCost }: Pricer,
  duals: Float64Array,
  everyType: boolean,
  budget: StepBudget,
): Pattern[] {
  const items = demand.map((entry, row) => knapsackItemOf(entry, duals[row] ?? 0));
  const byShape = new Map(items.map((item) => [item.shape, item]));
  const patterns: Pattern[] = [];
  const attempt = (type: Type, seeded: boolean): number => {
    const weights = search.weightsOf(type).map((weight) => weight * (0.1 + search.random()) ** 2);
    const first = seeded ? items[Math.floor(search.random() * items.length)] : undefined;
    const filled = fill(type, items, weights, budget, first);
    const ratio = filled.value / fullCost(type);
    if (ratio <= 1 + WORTHWHILE) return ratio;
    patterns.push(filled);
    // Marking its pods down sends the next fills after other pods, so one round yields unlike columns.
    for (const { shape } of filled.contents) {
      const item = byShape.get(shape);
      if (item) item.value /= ratio;
    }
    return ratio;
  };
  if (everyType) {
    for (const estimate of estimates) if (!budget.isUsedUp) estimate.ratio = attempt(estimate.type, false);
    estimates.sort((a, b) => b.ratio - a.ratio);
  }
  const promising = estimates.filter(({ ratio }, at) => at < MOST_PROMISING || ratio > 0.98);
  for (const { type } of promising) attempt(type, search.random() < 0.5);
  if (patterns.length > 0 || !everyType) return patterns;
  // A greedy fill misses tight combinations of a few large pods.
  for (const { type, ratio } of estimates) {
    if (ratio < PROMISING || budget.isUsedUp || patterns.length >= 3) break;
    const { contents } = branchAndBound(type, items, fullCost(type) * (1 + WORTHWHILE), budget.take(BRANCH_STEPS));
    if (contents.length > 0) patterns.push({ type, contents });
  }
  return patterns;
}

/**
 * Buys the whole bins of the relaxation, or failing that its surest fractions, and solves again for the rest.
 * Stops at a plan that costs no more than `floor`.
 */
export function roundOff(
  search: Search,
  demand: readonly ShapeCount[],
  root: Relaxation,
  floor: number,
  budget: StepBudget,
): BinPlan {
  let { limits } = search.model;
  let left = [...demand];
  let relaxation = root;
  let patterns: Pattern[] = [];
  let best: BinPlan | undefined;
  for (;;) {
    const bought = surestPatterns(search, relaxation, left, limits);
    patterns = patterns.concat(bought);
    limits = limitsAfter(limits, bought);
    left = without(left, contentsOf(bought));
    const rest = buildGreedily(search, { demand: left, limits, limitWeight: 0 }, budget);
    const plan = { patterns: patterns.concat(rest.patterns), left: rest.left };
    best = best ? better(best, plan) : plan;
    if (best.left.length === 0 && costOf(best.patterns) <= floor) return best;
    if (left.length === 0 || bought.length === 0 || budget.isUsedUp) return best;
    relaxation = relax(search, left, limits, [...relaxation.startingPatterns, ...rest.patterns], budget.part(0.2));
  }
}

/** Of the fractional bins, the share that one round may round up. */
const ROUNDED_SHARE = 0.2;

function surestPatterns(
  search: Search,
  { parts, duals }: Relaxation,
  demand: readonly ShapeCount[],
  start: readonly number[],
): Pattern[] {
  const counts = new Map(demand.map(({ shape, count }) => [shape, count]));
  const bought: Pattern[] = [];
  let limits = start;
  const buy = (pattern: Pattern | undefined): void => {
    if (!pattern) return;
    bought.push(pattern);
    limits = charged(limits, pattern.type);
    for (const { shape, count } of pattern.contents) counts.set(shape, (counts.get(shape) ?? 0) - count);
  };
  for (const { pattern, amount } of parts) {
    for (let copy = 1; copy <= amount + 1e-6; copy++) buy(cutDown(search, pattern, counts, limits));
  }
  if (bought.length > 0) return bought;
  const quota = ROUNDED_SHARE * sumOf(parts, (part) => part.amount);
  for (const { pattern } of parts.toSorted((a, b) => b.amount - a.amount)) {
    const cut = cutDown(search, pattern, counts, limits);
    if (cut && worthOf(cut.contents, duals) >= worthOf(pattern.contents, duals)) buy(cut);
    if (bought.length > 0 && bought.length + 1 > quota) break;
  }
  return bought;
}
