import { countsOf } from '../catalog/reservations/counts.ts';
import { RESERVED_SHARE } from '../catalog/reservations/offerings.ts';
import { remember } from '../model/cache.ts';
import { sumOf } from '../model/collections.ts';
import { LABEL } from '../model/names.ts';
import { groupDemand, requiredStage, type Stage } from '../packing/groups.ts';
import { Market } from '../packing/market.ts';
import { lowerBound } from '../packing/optimiser/lower-bound.ts';
import type { Item } from '../packing/optimiser/problem.ts';
import type { Choice, Shelf, Subset } from '../packing/shelf.ts';
import type { Snapshot } from '../snapshot/types.ts';

/**
 * No fleet from these pools holds the demand for less. It keeps only what every plan must obey: sizes, DaemonSets,
 * selectors, taints, and one replica to a node where anti-affinity says so. Weights, limits, preferences, spreads and
 * the planner's taste for Spot variety are dropped, so no choice of the planner's can raise it.
 */
export function boundOn(snapshot: Snapshot): number {
  const { groups } = groupDemand(snapshot);
  if (groups.length === 0) return 0;
  const market = new Market(snapshot, groups);
  const stages = groups.flatMap((group) => group.stages.slice(0, 1).map(requiredStage));
  const bins = market.shelves.flatMap((shelf) =>
    cheapestOfEach(shelf, [...new Set(stages.flatMap((stage) => market.accessOf(stage).get(shelf) ?? []))]),
  );
  const dimensions = [...new Set(groups.flatMap(({ needs }) => Object.keys(needs)))].sort();
  const lists = new Map<string, number[]>();
  const items = new Map<string, Item>();
  for (const stage of stages) {
    const access = market.accessOf(stage);
    const accessKey = market.shelves.map((shelf) => access.get(shelf)?.id).join();
    const binTypes = remember(lists, accessKey, () =>
      bins.flatMap(({ shelf, choice }, index) => (access.get(shelf)?.has[choice.index] ? index : [])),
    );
    const size = dimensions.map((name) => stage.group.needs[name] ?? 0);
    const maxPerBin = repelsItself(stage, market) ? 1 : undefined;
    const key = maxPerBin ? stage.id : `${accessKey} ${size}`;
    remember(items, key, () => ({ count: 0, size, binTypes, maxPerBin, priority: 0 })).count += stage.group.pods.length;
  }
  const binTypes = bins.map(({ choice }) => ({
    price: fullPriceOf(choice),
    capacity: dimensions.map((name) => Math.max(0, choice.size.room[name] ?? 0)),
    limitUse: [],
  }));
  const bound = lowerBound({ items: [...items.values()], binTypes, sharedCaps: [], limits: [], effort: 1 });
  return Math.max(0, bound - worthOfFreeReservations(snapshot, market));
}

/** A reservation runs out, so its nodes count at the On-Demand price, and the worth of its free room is taken off. */
function fullPriceOf({ offering }: Choice): number {
  return offering.reservationId ? offering.pricePerHour / RESERVED_SHARE : offering.pricePerHour;
}

function worthOfFreeReservations(snapshot: Snapshot, { shelves }: Market): number {
  return sumOf(countsOf(snapshot), ({ name, left }) => {
    const [choice] = shelves.flatMap(
      ({ all }) => all.choices.find(({ offering }) => offering.reservationId === name) ?? [],
    );
    return choice ? Math.max(0, left) * fullPriceOf(choice) : 0;
  });
}

/** One choice for each size and set of users. */
function cheapestOfEach(shelf: Shelf, subsets: readonly Subset[]): { shelf: Shelf; choice: Choice }[] {
  const cheapest = new Map<string, Choice>();
  for (const choice of shelf.all.choices.toSorted((a, b) => fullPriceOf(a) - fullPriceOf(b))) {
    const users = subsets.map(({ has }) => has[choice.index]).join('');
    if (users.includes('1')) remember(cheapest, `${choice.size.id} ${users}`, () => choice);
  }
  return [...cheapest.values()].map((choice) => ({ shelf, choice }));
}

function repelsItself({ rules, group }: Stage, market: Market): boolean {
  return rules.antiAffinities.some(
    ({ key, selector }) => key === LABEL.hostname && market.selects(selector, group.pod),
  );
}
