import { maxResources, minResources, type Resources } from '../model/resources.ts';
import { shortResource, subtract } from '../scheduling/existing-node.ts';
import { solveForScheduler } from './habits.ts';
import { mayJoinHost } from './host-rules.ts';
import { type Draft, type Load, type Lot, needsOf, priorityOf, type Share } from './lots.ts';
import type { Market } from './market.ts';
import { findCore, limitUsageOf, type Terms } from './offerings.ts';
import { reduce } from './reduce.ts';
import type { Shelf } from './shelf.ts';

export interface Buyer extends Terms {
  market: Market;
  effort: number;
}

export interface Purchase {
  drafts: Draft[];
  /** What no pool could take within its limits and `minValues`. */
  left: Share[];
}

/** Buys nodes for the lots, and charges the allowance for them. */
export function buy(lots: readonly Lot[], buyer: Buyer): Purchase {
  const shares = lots.map((lot) => ({ lot, units: lot.units }));
  const together = buyByWeight(shares, buyer);
  if (!isInverted(together, buyer)) return topUp(together, buyer.market);

  for (const { shelf, core } of together.drafts) buyer.allowance.refund(shelf.poolName, limitUsageOf(core));
  const priorities = [...new Set(lots.map(priorityOf))].sort((a, b) => b - a);
  const all: Purchase = { drafts: [], left: [] };
  for (const priority of priorities) {
    const band = shares.filter(({ lot }) => priorityOf(lot) === priority);
    const { drafts, left } = buyByWeight(topUp({ drafts: all.drafts, left: band }, buyer.market).left, buyer);
    all.drafts.push(...drafts);
    all.left.push(...left);
  }
  return all;
}

/** The optimiser minds priority within one weight. Across weights a lesser pod can use up the cluster's limit first. */
function isInverted({ drafts, left }: Purchase, { market, allowance }: Buyer): boolean {
  if (market.tiers().length < 2 || allowance.limits.every(({ poolName }) => poolName !== undefined)) return false;
  const highest = Math.max(...left.map(({ lot }) => priorityOf(lot)));
  return drafts.some(({ shares }) => shares.some(({ lot }) => priorityOf(lot) < highest));
}

function buyByWeight(shares: readonly Share[], buyer: Buyer): Purchase {
  let drafts: Draft[] = [];
  let left = [...shares];
  for (const shelves of buyer.market.tiers()) {
    const isWelcome = ({ lot }: Share): boolean => shelves.some((shelf) => lot.access.has(shelf));
    const welcome = left.filter(isWelcome);
    if (welcome.length === 0) continue;
    const purchase = buyFrom(shelves, welcome, buyer);
    drafts = drafts.concat(purchase.drafts);
    left = merge([...left.filter((share) => !isWelcome(share)), ...purchase.left]);
  }
  return { drafts, left };
}

function buyFrom(shelves: readonly Shelf[], shares: readonly Share[], buyer: Buyer): Purchase {
  const { problem, picks } = reduce(shares, shelves, buyer);
  const isUnseated = shares.map(({ lot }) => lot.members.some(({ group }) => group.isUnseated));
  const dealt = shares.map(() => 0);
  const deal = (item: number, count: number): Share[] => {
    const share = shares[item];
    const from = dealt[item] ?? 0;
    dealt[item] = from + count;
    const units = share?.units.slice(from, from + count) ?? [];
    return share && units.length > 0 ? [{ lot: share.lot, units }] : [];
  };
  const { bins, uniform } = solveForScheduler(problem, isUnseated);
  const floors = new Map<number, Resources>();
  const planned = bins.flatMap((bin) => {
    const pick = picks[bin.binType];
    const held = bin.contents.flatMap(({ item, count }) => deal(item, count));
    if (uniform?.has(bin)) floors.set(bin.binType, maxResources([floors.get(bin.binType) ?? {}, needsOf(held)]));
    return pick ? { bin, shelf: pick.shelf, held, limitUsage: limitUsageOf([pick.choice]) } : [];
  });
  const purchase: Purchase = { drafts: [], left: shares.flatMap((_, item) => deal(item, Infinity)) };

  // All are charged first, so that settling one never takes what the optimiser had set aside for another.
  for (const { shelf, limitUsage } of planned) buyer.allowance.spend(shelf.poolName, limitUsage);
  for (const { bin, shelf, held, limitUsage } of planned) {
    buyer.allowance.refund(shelf.poolName, limitUsage);
    settle({ shelf, shares: held, floor: uniform?.has(bin) ? floors.get(bin.binType) : undefined }, buyer, purchase);
  }
  return purchase;
}

/** A node with too few alternatives for `minValues` is halved until it has enough. */
function settle(load: Load, buyer: Buyer, purchase: Purchase): void {
  const { shelf, shares } = load;
  const core = findCore(load, buyer);
  if (core) {
    buyer.allowance.spend(shelf.poolName, limitUsageOf(core));
    purchase.drafts.push({ shelf, shares, floor: load.floor, core });
    return;
  }
  const singles = shares
    .flatMap(({ lot, units }) => units.map((unit) => ({ lot, units: [unit] })))
    .sort((a, b) => priorityOf(b.lot) - priorityOf(a.lot));
  if (singles.length <= 1 && !load.floor) {
    purchase.left.push(...singles);
    return;
  }
  const middle = Math.ceil(singles.length / 2);
  for (const half of [singles.slice(0, middle), singles.slice(middle)])
    if (half.length > 0) settle({ shelf, shares: merge(half) }, buyer, purchase);
}

/** Fits what is left into room that the drafts have to spare. */
export function topUp({ drafts, left }: Purchase, market: Market): Purchase {
  if (left.length === 0) return { drafts, left };
  const gaps = drafts.map((draft) => ({
    draft,
    free: subtract(minResources(draft.core.map(({ size }) => size.room)), needsOf(draft.shares)),
  }));
  const still = [...left]
    .sort((a, b) => priorityOf(b.lot) - priorityOf(a.lot))
    .map(({ lot, units }) => {
      let taken = 0;
      for (const gap of gaps)
        while (taken < units.length && !shortResource(lot.needs, gap.free) && admits(gap.draft, lot, market)) {
          gap.draft.shares = merge([...gap.draft.shares, { lot, units: units.slice(taken, ++taken) }]);
          gap.free = subtract(gap.free, lot.needs);
        }
      return { lot, units: units.slice(taken) };
    });
  return { drafts, left: still.filter(({ units }) => units.length > 0) };
}

function admits({ shelf, shares, core }: Draft, lot: Lot, market: Market): boolean {
  const subset = lot.access.get(shelf);
  if (!core.every(({ index }) => subset?.has[index])) return false;
  const present = shares.flatMap((share) => share.units.flatMap(() => share.lot.members));
  return mayJoinHost(lot.members, present, market);
}

function merge(shares: readonly Share[]): Share[] {
  const byLot = new Map<Lot, Share['units']>();
  for (const { lot, units } of shares) byLot.set(lot, byLot.get(lot)?.concat(units) ?? units);
  return [...byLot].map(([lot, units]) => ({ lot, units }));
}
