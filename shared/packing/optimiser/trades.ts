import { remember } from '../../model/cache.ts';
import type { OpenBin } from './bin.ts';
import type { StepBudget } from './budget.ts';
import type { Shape, ShapeCount } from './model.ts';
import { rebalance, sizeIn } from './rebalance.ts';

/** How many bins one attempt at evening out looks at. */
const NEIGHBOURS = 24;
/** The most pods of one item that go out in a swap. */
const MOST_SWAPPED = 8;

/** Pods in bins that are already bought, with the trades that spread an item over them. */
export class BinTrader {
  /** The bins that hold each item. */
  readonly binsByItem = new Map<Shape, Set<OpenBin>>();
  private cursor = 0;

  constructor(readonly bins: OpenBin[]) {
    for (const bin of bins) for (const shape of bin.counts.keys()) this.record(shape, bin);
  }

  /** Splits an item that is all in one bin, by the simplest means that works. */
  split(shape: Shape, from: OpenBin, budget: StepBudget): boolean {
    if (from.countOf(shape) < 2) return false;
    const tries = this.bins.length;
    return (
      this.withSome(shape, from, tries, budget, (to) => this.move(shape, from, to)) ||
      this.withSome(shape, from, tries, budget, (to) => !budget.isUsedUp && this.swap(shape, from, to, true, budget)) ||
      this.withSome(shape, from, NEIGHBOURS, budget, (to) => {
        const confined = (other: Shape): boolean =>
          [...(this.binsByItem.get(other) ?? [])].every((bin) => bin === from || bin === to);
        const moves = budget.isUsedUp ? undefined : rebalance(shape, from, to, confined, budget);
        if (moves) this.trade(from, to, ...moves);
        return moves !== undefined;
      })
    );
  }

  /** Shifts some of the item's pods to a bin that has fewer, leaving no other item less even. */
  evenOut(shape: Shape, from: OpenBin, budget: StepBudget): boolean {
    if (from.countOf(shape) < 2) return false;
    const shift = (to: OpenBin): boolean => this.move(shape, from, to) || this.swap(shape, from, to, false, budget);
    return this.withSome(shape, from, NEIGHBOURS, budget, shift);
  }

  /** Tries bins in rotation, among those that the item may use and that hold at least two fewer of it. */
  private withSome(
    shape: Shape,
    from: OpenBin,
    tries: number,
    budget: StepBudget,
    attempt: (to: OpenBin) => boolean,
  ): boolean {
    for (let looked = 0, tried = 0; looked < this.bins.length && tried < tries; looked++) {
      this.cursor = (this.cursor + 1) % this.bins.length;
      const to = this.bins[this.cursor];
      budget.spend(2);
      if (!to || !shape.fits[to.type.id] || surplus(shape, from, to) < 1) continue;
      if (attempt(to)) return true;
      tried++;
    }
    return false;
  }

  private move(shape: Shape, from: OpenBin, to: OpenBin): boolean {
    const count = Math.min(surplus(shape, from, to), to.roomFor(shape));
    if (count > 0) this.trade(from, to, { shape, count });
    return count > 0;
  }

  /** Some of the item's pods for some of one other item's. */
  private swap(shape: Shape, from: OpenBin, to: OpenBin, splitting: boolean, budget: StepBudget): boolean {
    if (!to.admits(shape)) return false;
    const most = Math.min(splitting ? from.countOf(shape) - 1 : surplus(shape, from, to), MOST_SWAPPED);
    for (const other of to.counts.keys()) {
      const keptBack = from.countOf(other) > 0 && this.binsByItem.get(other)?.size === 2 ? 1 : 0;
      const spare = to.countOf(other) - (splitting ? keptBack : Math.max(keptBack, from.countOf(other)));
      budget.spend(4);
      if (other === shape || spare < 1 || !from.admits(other)) continue;
      for (let count = 1; count <= most; count++) {
        const back = Math.max(1, podsToMakeRoom(other, { shape, count }, to));
        budget.spend(4);
        if (back > spare || from.countOf(other) + back > other.maxPerBin) break;
        if (podsToMakeRoom(shape, { shape: other, count: back }, from) > count) continue;
        this.trade(from, to, { shape, count }, { shape: other, count: -back });
        return true;
      }
    }
    return false;
  }

  /** A negative count moves pods the other way. */
  private trade(from: OpenBin, to: OpenBin, ...moves: ShapeCount[]): void {
    for (const { shape, count } of moves) {
      from.add(shape, -count);
      to.add(shape, count);
      this.record(shape, from);
      this.record(shape, to);
    }
  }

  private record(shape: Shape, bin: OpenBin): void {
    const bins = remember(this.binsByItem, shape, () => new Set());
    if (bin.countOf(shape) > 0) bins.add(bin);
    else bins.delete(bin);
  }
}

/** How many pods must move for two bins to hold the item evenly. */
function surplus(shape: Shape, from: OpenBin, to: OpenBin): number {
  return Math.floor((from.countOf(shape) - to.countOf(shape)) / 2);
}

/** How many pods of `leaving` must leave the bin before the arriving pods fit. */
function podsToMakeRoom(leaving: Shape, { shape, count }: ShapeCount, bin: OpenBin): number {
  let pods = 0;
  for (let k = 0; k < shape.dimensions.length; k++) {
    const dimension = shape.dimensions[k] ?? 0;
    const lack = count * (shape.sizes[k] ?? 0) - (bin.free[dimension] ?? 0);
    if (lack > 0) pods = Math.max(pods, Math.ceil(lack / sizeIn(leaving, dimension)));
  }
  return pods;
}
