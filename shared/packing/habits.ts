// Packing for pods that kube-scheduler will place. It fills whichever node arrives first with whichever pods are
// waiting, so a fleet of unlike nodes, each cut to fit certain pods, gets the wrong pods and leaves some out.
import { remember } from '../model/cache.ts';
import type { Bin, Item, Problem, Solution } from './optimiser/problem.ts';
import { solve } from './optimiser/solve.ts';

/** Bounds the rehearsals, in pods times kinds of pod. A problem too large for one keeps the optimiser's fleet. */
const MAX_STEPS = 20_000_000;
const MAX_CANDIDATES = 16;
/** A fleet that takes every pod at once is worth this much more than one that needs a second round. */
const FIRST_TIME_PREMIUM = 1.1;

export interface Fleet {
  bins: Bin[];
  /** Those that must stay alike, as any of them may get any other's pods. */
  uniform?: ReadonlySet<Bin>;
}

/**
 * The optimiser's fleet, if a rehearsal of the scheduler places every unseated pod on it. Otherwise those pods get nodes
 * of one type, whose order of arrival cannot matter, and as many as the rehearsal needs.
 */
export function solveForScheduler(problem: Problem, isUnseated: readonly boolean[]): Fleet {
  const best = solve(problem);
  const waiting = problem.items.map(({ count }, item) => (isUnseated[item] ? count - (best.unplaced[item] ?? 0) : 0));
  const steps = sum(waiting) * waiting.filter(Boolean).length;
  if (steps === 0 || steps > MAX_STEPS || best.bins.length < 2 || best.unplaced.some(Boolean)) return best;

  const seated = best.bins.map((bin) => ({ ...bin, contents: bin.contents.filter(({ item }) => !isUnseated[item]) }));
  const bySize = seated.sort((a, b) => priceOf(problem, [a]) - priceOf(problem, [b]));
  const [missed = [], missedReversed = []] = [bySize, [...bySize].reverse()].map((bins) => {
    const left = [...waiting];
    for (const bin of bins) fill(problem, bin, left);
    return left;
  });
  if (sum(missed) + sum(missedReversed) === 0) return best;

  const candidates = Math.max(1, Math.min(MAX_CANDIDATES, Math.floor((MAX_STEPS * problem.effort) / steps)));
  const others = solveSeated(problem, isUnseated);
  const uniform = new Set(uniformBins(problem, waiting, candidates));
  const bins = [...others.bins, ...uniform];
  const secondRound = Math.max(
    ...[missed, missedReversed].map((left) => priceOf(problem, uniformBins(problem, left, 1))),
  );
  const isWorthIt = priceOf(problem, bins) <= (priceOf(problem, best.bins) + secondRound) * FIRST_TIME_PREMIUM;
  return isWorthIt && !others.unplaced.some(Boolean) && isWithinLimits(problem, bins) ? { bins, uniform } : best;
}

function solveSeated(problem: Problem, isUnseated: readonly boolean[]): Solution {
  if (isUnseated.every(Boolean)) return { bins: [], unplaced: [] };
  return solve({ ...problem, items: problem.items.map((item, at) => (isUnseated[at] ? { ...item, count: 0 } : item)) });
}

/** Items that may use the same bin types share one of them. */
function uniformBins(problem: Problem, waiting: readonly number[], candidates: number): Bin[] {
  const classes = new Map<readonly number[], number[]>();
  for (const [at, item] of problem.items.entries())
    if (waiting[at]) remember(classes, item.binTypes, () => []).push(at);
  return [...classes].flatMap(([binTypes, items]) => uniformClass(problem, binTypes, items, waiting, candidates));
}

function uniformClass(
  problem: Problem,
  binTypes: readonly number[],
  items: readonly number[],
  waiting: readonly number[],
  candidates: number,
): Bin[] {
  const members = items.flatMap((at) => {
    const item = problem.items[at];
    return item ? { ...item, count: waiting[at] ?? 0 } : [];
  });
  const ranked = binTypes
    .map((binType) => ({ binType, bound: leastPrice(problem, binType, members) }))
    .filter(({ bound }) => bound < Infinity)
    .sort((a, b) => a.bound - b.bound);
  if (ranked.length === 0 && items.length > 1) {
    const middle = items.length >> 1;
    const halves = [items.slice(0, middle), items.slice(middle)];
    return halves.flatMap((half) => uniformClass(problem, binTypes, half, waiting, candidates));
  }
  const fleets = ranked.slice(0, candidates).map(({ binType }) => {
    const left = waiting.map((count, at) => (items.includes(at) ? count : 0));
    const bins: Bin[] = [];
    while (left.some(Boolean)) bins.push(fill(problem, { binType, contents: [] }, left));
    return bins;
  });
  return fleets.sort((a, b) => priceOf(problem, a) - priceOf(problem, b))[0] ?? [];
}

/** No fleet of this one type costs less. Infinity if some item does not fit it. */
function leastPrice(problem: Problem, binType: number, items: readonly Item[]): number {
  const { price = Infinity, capacity = [] } = problem.binTypes[binType] ?? {};
  const alone = items.map(({ count, size, maxPerBin = Infinity }) => {
    const most = Math.min(
      maxPerBin,
      ...size.map((amount, at) => (amount ? Math.floor((capacity[at] ?? 0) / amount) : count)),
    );
    return count / most;
  });
  const volumes = capacity.map(
    (room, at) => sum(items.map(({ count, size }) => count * (size[at] ?? 0))) / (room || 1),
  );
  return price * Math.ceil(Math.max(...alone, ...volumes));
}

/** Offers a node to each waiting pod in turn, with the workloads evenly interleaved. Takes from `left`. */
function fill(problem: Problem, bin: Bin, left: number[]): Bin {
  const free = [...(problem.binTypes[bin.binType]?.capacity ?? [])];
  const caps = [...problem.sharedCaps];
  const held = new Map<number, number>();
  const put = (at: number, count: number): void => {
    const { size = [], sharedCaps = [] } = problem.items[at] ?? {};
    for (const [dimension, amount] of size.entries()) free[dimension] = (free[dimension] ?? 0) - amount * count;
    for (const cap of sharedCaps) caps[cap] = (caps[cap] ?? 0) - count;
    held.set(at, (held.get(at) ?? 0) + count);
  };
  const fits = ([at, item]: [number, Item]): boolean =>
    (left[at] ?? 0) > 0 &&
    item.size.every((amount, dimension) => amount <= (free[dimension] ?? 0)) &&
    (held.get(at) ?? 0) < (item.maxPerBin ?? Infinity) &&
    !item.sharedCaps?.some((cap) => (caps[cap] ?? 0) < 1) &&
    !item.conflicts?.some((other) => held.has(other));
  const behind = ([at, item]: [number, Item]): number => ((left[at] ?? 0) - 0.5) / item.count;

  for (const { item, count } of bin.contents) put(item, count);
  let open = [...problem.items.entries()].filter((entry) => fits(entry) && entry[1].binTypes.includes(bin.binType));
  while (open.length > 0) {
    const [at] = open.reduce((a, b) => ((b[1].priority - a[1].priority || behind(b) - behind(a)) > 0 ? b : a));
    put(at, 1);
    left[at] = (left[at] ?? 0) - 1;
    open = open.filter(fits);
  }
  return { binType: bin.binType, contents: [...held].map(([item, count]) => ({ item, count })) };
}

function isWithinLimits(problem: Problem, bins: readonly Bin[]): boolean {
  return problem.limits.every(
    (limit, at) => sum(bins.map(({ binType }) => problem.binTypes[binType]?.limitUse[at] ?? 0)) <= limit,
  );
}

function priceOf(problem: Problem, bins: readonly Bin[]): number {
  return sum(bins.map(({ binType }) => problem.binTypes[binType]?.price ?? 0));
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
