// Capacity that EC2 counts: a reservation's instances, and a placement group's in one zone. A class says how much of
// each is the cluster's, and the machines say how much of that is taken, so no launch makes a count stale.

import { increase } from '../../model/cache.ts';
import type { Offering } from '../../model/catalog.ts';
import type { EC2NodeClass } from '../../model/node-class.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { stocksOf, zonalStock } from '../offerings.ts';
import { isEnding, type Reservation, reservationsOf } from './offerings.ts';
import { type PlacementGroup, placementGroupOf } from './placement-groups.ts';
import { CAPACITY_CONDITION, classCapacityOf } from './record.ts';

export interface Stock {
  name: string;
  total: number;
  /** Negative when it is overdrawn. */
  left: number;
  /** Why a pod gets no node from it once it has run out. */
  shortage: string;
  /** The stocks that the first node of this one closes. */
  rivals?: string[];
}

const SPREAD_PER_ZONE = 7;
/** More than any plan buys. */
const PLENTY = 100_000;

type Usage = ReadonlyMap<string, number>;

/** Shared by all pools and classes. Claims that are only intended count, as do those that are leaving. */
export function stockOf(snapshot: Snapshot): Stock[] {
  const { pools, machines, nowMs } = snapshot;
  const classes = [...new Set(pools.flatMap(({ nodeClass, problems }) => (problems.length ? [] : (nodeClass ?? []))))];
  if (!classes.some((each) => reservationsOf(each).length > 0 || placementGroupOf(each))) return [];
  const usage = new Map<string, number>();
  for (const { labels } of machines) for (const name of stocksOf(labels)) increase(usage, name, 1);

  const reserved = classes.flatMap((nodeClass) =>
    reservationsOf(nodeClass).map((reservation) => reservationStock(nodeClass, reservation, usage, nowMs)),
  );
  const placed = classes.flatMap((nodeClass) => {
    const group = placementGroupOf(nodeClass);
    return group ? groupStocks(snapshot, group, usage, reserved) : [];
  });
  // Classes are resolved one by one, so two may disagree about a count. The lower is the safe one.
  const all = [...reserved, ...placed].sort((a, b) => b.left - a.left);
  return [...new Map(all.map((stock) => [stock.name, stock])).values()];
}

/** Whether a snapshot that has claims for these offerings takes more of a reservation or a group than there is. */
export function isOverdrawn(snapshot: Snapshot, offerings: readonly Offering[]): boolean {
  const drawn = offerings.flatMap(({ reservationId, placementGroupId, zone }) => [
    reservationId,
    placementGroupId && zonalStock(placementGroupId, zone),
  ]);
  return drawn.some(Boolean) && stockOf(snapshot).some(({ name, left }) => left < 0 && drawn.includes(name));
}

function stock(name: string, total: number, usage: Usage, shortage: string): Stock {
  return { name, total, left: total - (usage.get(name) ?? 0), shortage };
}

function reservationStock(nodeClass: EC2NodeClass, reservation: Reservation, usage: Usage, nowMs: number): Stock {
  const { id } = reservation;
  const count = classCapacityOf(nodeClass)?.reservations?.[id];
  const sized = (total: number, state: string): Stock =>
    stock(id, total, usage, `capacity reservation ${id} ${state}, or allow the pod other capacity types`);
  if (isEnding(reservation, nowMs)) return sized(0, 'is ending; select another');
  if (count === undefined)
    return sized(0, `has not been counted; give its size in the class's ${CAPACITY_CONDITION} condition`);
  return sized(count, `is full, with room for ${count} of this cluster's nodes; enlarge it`);
}

function groupStocks(snapshot: Snapshot, group: PlacementGroup, usage: Usage, reserved: readonly Stock[]): Stock[] {
  const others = group.otherInstances ?? {};
  const nameIn = (zone: string): string => zonalStock(group.id, zone);
  const zones = snapshot.catalog.zones.map(({ name }) => name);
  const subject = `${group.strategy} placement group "${group.name}"`;
  if (group.strategy === 'spread' && group.spreadLevel !== 'host') {
    const shortage = `${subject} is full, at ${SPREAD_PER_ZONE} instances a zone; add a zone, or a pool with another group`;
    return zones.map((zone) =>
      stock(nameIn(zone), Math.max(0, SPREAD_PER_ZONE - (others[zone] ?? 0)), usage, shortage),
    );
  }
  if (group.strategy !== 'cluster') return [];

  const occupied = zones.filter((zone) => others[zone] || usage.has(nameIn(zone)));
  const home = occupied[0] ?? reservedZoneOf(snapshot, group, reserved);
  const shortage = `${subject} lies in one zone${home ? `, ${home}` : ''}, and the pod needs another`;
  // Nodes in two zones come only of a move that is being weighed, which must then fail whichever zone it added.
  const isOpen = (zone: string): boolean => !home || (zone === home && occupied.length <= 1);
  return zones.map((zone) => ({
    ...stock(nameIn(zone), isOpen(zone) ? PLENTY : 0, usage, shortage),
    rivals: zones.filter((other) => other !== zone).map(nameIn),
  }));
}

/** The first instance decides a cluster group's zone, so an empty one is steered to where a reservation waits for it. */
function reservedZoneOf({ pools }: Snapshot, group: PlacementGroup, reserved: readonly Stock[]): string | undefined {
  const free = new Set<string | undefined>(reserved.filter(({ left }) => left > 0).map(({ name }) => name));
  const types = free.size > 0 ? pools.flatMap((pool) => pool.types) : [];
  return types
    .flatMap(({ offerings }) => offerings)
    .find(({ reservationId, placementGroupId }) => placementGroupId === group.id && free.has(reservationId))?.zone;
}
