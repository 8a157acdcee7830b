// Local search on a valid plan. It never changes which pods are served.

import { cheapestType, intoGaps, OpenBin } from './bin.ts';
import { Progress, type StepBudget } from './budget.ts';
import { exactSteps, packExactly } from './exact.ts';
import { buildGreedily } from './greedy.ts';
import { charged, limitsAfter } from './limit-use.ts';
import { contentsOf, costOf, type Pattern, ROUNDING, type ShapeCount, type Type } from './model.ts';
import { type Search, worthOf } from './values.ts';

const MOST_BINS = 6;
/** The share of its steps that repacking may spend without a gain, and the least that this comes to. */
const PATIENCE = 0.25;
const LEAST_PATIENCE = 1e6;
/** A plan of few bins gives up sooner: after this many steps for each bin. */
const PATIENCE_PER_BIN = 150_000;

/** Empties a few bins, the wasteful ones most often, and keeps a new packing of their pods if it costs no more. */
export function repack(search: Search, start: readonly Pattern[], floor: number, budget: StepBudget): Pattern[] {
  const patterns = [...start];
  let limits = limitsAfter(search.model.limits, patterns);
  let cost = costOf(patterns);
  const proven = new Set(patterns.map((pattern) => pattern.type));
  const progress = new Progress(
    Math.min(Math.max(LEAST_PATIENCE, PATIENCE * budget.left), PATIENCE_PER_BIN * patterns.length),
  );
  while (cost > floor && !progress.stalled && !budget.isUsedUp) {
    const stepsBefore = budget.left;
    const emptied = takeSome(search, patterns);
    const freed = emptied.reduce((left, pattern) => charged(left, pattern.type, -1), limits);
    const before = costOf(emptied);
    const rebuilt = rebuild(search, { demand: contentsOf(emptied), limits: freed, ceiling: before, proven }, budget);
    const kept = rebuilt && costOf(rebuilt) <= before * (1 + ROUNDING) ? rebuilt : emptied;
    for (const pattern of kept) {
      patterns.push(pattern);
      proven.add(pattern.type);
    }
    cost += costOf(kept) - before;
    limits = limitsAfter(freed, kept);
    budget.spend(600);
    progress.note(cost, stepsBefore - budget.left);
  }
  return patterns;
}

interface Rebuild {
  demand: ShapeCount[];
  limits: readonly number[];
  /** What the pods cost now. */
  ceiling: number;
  /** The types that have been part of the plan. */
  proven: ReadonlySet<Type>;
}

/** Pods are repacked exactly if that takes no more steps than this. */
const EXACT_STEPS = 6000;

/** A packing of all the pods within the limits, at any cost, or undefined. Random values and types vary it. */
function rebuild(search: Search, task: Rebuild, budget: StepBudget): Pattern[] | undefined {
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

function takeSome({ random, values }: Search, patterns: Pattern[]): Pattern[] {
  const taken: Pattern[] = [];
  const count = Math.min(patterns.length, 2 + Math.floor(random() ** 2 * (MOST_BINS - 1)));
  while (taken.length < count) {
    const [first] = taken;
    let chosen = 0;
    let worst = -Infinity;
    for (let draw = first ? Math.ceil(random() * 5) : 6; draw > 0; draw--) {
      const at = Math.floor(random() * patterns.length);
      const pattern = patterns[at];
      if (!pattern) continue;
      const related = !first || first.contents.some(({ shape }) => shape.fits[pattern.type.id]);
      const waste = (related ? 1 : 0) - worthOf(pattern.contents, values) / pattern.type.cost;
      if (waste <= worst) continue;
      chosen = at;
      worst = waste;
    }
    const last = patterns.pop();
    if (last) taken.push(patterns[chosen] ?? last);
    if (last && chosen < patterns.length) patterns[chosen] = last;
  }
  return taken;
}

/** Moves pods from each bin, the most wasteful first, into the gaps of better ones, then shrinks or drops it. */
export function emptyIntoGaps({ model, values }: Search, start: readonly Pattern[], budget: StepBudget): Pattern[] {
  const ranked = start.map((pattern) => ({ pattern, rank: worthOf(pattern.contents, values) / pattern.type.cost }));
  const bins = ranked.sort((a, b) => b.rank - a.rank).map(({ pattern }) => new OpenBin(pattern));
  let limits = limitsAfter(model.limits, start);
  for (let at = bins.length - 1; at >= 0 && !budget.isUsedUp; at--) {
    const [bin] = bins.splice(at, 1);
    if (!bin) continue;
    const contents = bin
      .toPattern()
      .contents.toSorted((a, b) => (values.get(b.shape) ?? 0) - (values.get(a.shape) ?? 0));
    const moves: (ShapeCount & { to: OpenBin })[] = [];
    for (const entry of contents)
      intoGaps(bins, entry, (to, count) => {
        bin.add(entry.shape, -count);
        moves.push({ shape: entry.shape, count, to });
      });
    budget.spend(2 * contents.length * bins.length + model.types.length);
    limits = charged(limits, bin.type, -1);
    const rest = bin.toPattern().contents;
    if (rest.length === 0) continue;
    const type = cheapestType(model, rest, limits) ?? bin.type;
    const gained = type.cost < bin.type.cost;
    if (!gained) for (const { shape, count, to } of moves) to.add(shape, -count);
    const kept = new OpenBin(gained ? { type, contents: rest } : { type: bin.type, contents });
    bins.push(kept);
    limits = charged(limits, kept.type);
  }
  return bins.map((bin) => bin.toPattern());
}
