import { remember } from '../model/cache.ts';
import { type Allowance, useOf } from './allowance.ts';
import { flexibleSubset } from './flexibility.ts';
import { reduceHostRules } from './host-rules.ts';
import { priorityOf, type Share } from './lots.ts';
import type { Market, Pick } from './market.ts';
import type { Problem } from './optimiser/problem.ts';
import type { Choice, Shelf, Subset } from './shelf.ts';

/** The optimiser's problem for these shares on these shelves. Item i is share i, and bin type i is `picks[i]`. */
export function reduce(
  shares: readonly Share[],
  shelves: readonly Shelf[],
  context: { market: Market; allowance: Allowance; effort: number },
): { problem: Problem; picks: Pick[] } {
  const lots = shares.map(({ lot }) => lot);
  const subsets = lots.map((lot) =>
    shelves.map((shelf) => {
      const subset = lot.access.get(shelf);
      return subset && flexibleSubset(shelf, subset, lot.needs, context.allowance);
    }),
  );
  const picks = shelves.flatMap((shelf, at) =>
    distinctChoices(shelf, [...new Set(subsets.flatMap((own) => own[at] ?? []))]).map((choice) => ({
      shelf,
      choice,
      at,
    })),
  );
  const lists = new Map<string, number[]>();
  const binTypesOf = (own: readonly (Subset | undefined)[]): number[] =>
    remember(lists, own.map((subset) => subset?.id).join(), () =>
      picks.flatMap(({ choice, at }, index) => (own[at]?.has[choice.index] ? index : [])),
    );
  const dimensions = [...new Set(lots.flatMap(({ needs }) => Object.keys(needs).filter((name) => needs[name])))].sort();
  const limits = [...new Set(shelves.flatMap((shelf) => context.allowance.on(shelf.poolName)))];
  const { rules, sharedCaps } = reduceHostRules(lots, context.market);
  const problem: Problem = {
    items: shares.map(({ lot, units }, index) => ({
      count: units.length,
      size: dimensions.map((name) => lot.needs[name] ?? 0),
      binTypes: binTypesOf(subsets[index] ?? []),
      priority: priorityOf(lot),
      ...rules[index],
    })),
    binTypes: picks.map(({ shelf, choice }) => ({
      price: choice.cost,
      capacity: dimensions.map((name) => Math.max(0, choice.size.room[name] ?? 0)),
      limitUse: limits.map((limit) => useOf(limit, shelf.poolName, choice)),
    })),
    sharedCaps,
    limits: limits.map(({ left }) => left),
    effort: context.effort,
  };
  return { problem, picks };
}

/** Of choices that have the same room and counts and suit the same lots, only the cheapest is worth a bin type. */
function distinctChoices(shelf: Shelf, subsets: Subset[]): Choice[] {
  const ids = subsets.map(({ id }) => id).sort();
  return shelf.cache.getByText(distinctChoices, shelf, ids.join(), () => {
    const seen = new Set<string>();
    return shelf.all.choices.filter(({ index, size, offering }) => {
      const users = subsets.map(({ has }) => has[index]).join('');
      const signature = `${size.id} ${users} ${offering.counts ?? ''}`;
      if (!users.includes('1') || seen.has(signature) || isOverdrawn(size.room)) return false;
      seen.add(signature);
      return true;
    });
  });
}

/** A node too small for its own DaemonSets is never bought. */
function isOverdrawn({ cpu = 0, memory = 0, pods = 0 }: Choice['size']['room']): boolean {
  return cpu < 0 || memory < 0 || pods < 0;
}
