// Local search on a valid plan. It never changes which pods are served.
import { cheapestType, OpenBin } from './bin.ts';
import { Progress, type StepBudget } from './budget.ts';
import { charged, contentsOf, costOf, limitsAfter, type Pattern, ROUNDING, type ShapeCount } from './model.ts';
import { rebuild } from './rebuild.ts';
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
    for (const { shape, count } of contents) {
      let left = count;
      for (const to of bins) {
        const moved = Math.min(left, to.roomFor(shape));
        if (moved === 0) continue;
        to.add(shape, moved);
        bin.add(shape, -moved);
        moves.push({ shape, count: moved, to });
        left -= moved;
        if (left === 0) break;
      }
    }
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
