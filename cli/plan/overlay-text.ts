// NodeOverlays, as `plan` and `explain` show them.
import type { Offering } from '../../shared/model/catalog.ts';
import { pickEntries } from '../../shared/model/collections.ts';
import type { Labels } from '../../shared/model/kube.ts';
import { formatResources } from '../../shared/model/resources.ts';
import { instanceTypeOf, priceOf } from '../../shared/snapshot/expectation.ts';
import { rulingOf } from '../../shared/snapshot/overlays/conflicts.ts';
import { pricingOverlay } from '../../shared/snapshot/overlays/nodes.ts';
import { isPriceable } from '../../shared/snapshot/overlays/overlay.ts';
import { matchingOfferings, overlaysForPool } from '../../shared/snapshot/overlays/types.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';

export interface OverlayReport {
  name: string;
  /** How many it applies to, in any pool. */
  instanceTypes: number;
  /** Its `price` or `priceAdjustment`. */
  price?: string;
  capacity: Record<string, string>;
}

/** Those in force, heaviest first. */
export function overlaysIn(snapshot: Snapshot): OverlayReport[] {
  const { inForce, typeCounts } = rulingOf(snapshot);
  return inForce.map(({ name, price, capacity }) => ({
    name,
    instanceTypes: typeCounts.get(name) ?? 0,
    price,
    capacity: formatResources(capacity),
  }));
}

export const OVERLAY_COLUMNS = ['NAME', 'TYPES', 'PRICE', 'ADDS'];

export function overlayRow({ name, instanceTypes, price = 'list', capacity }: OverlayReport): string[] {
  return [name, String(instanceTypes), price, amounts(capacity) || 'nothing'];
}

export function nodeOverlayFacts(snapshot: Snapshot, labels: Labels): string[] {
  const type = instanceTypeOf(snapshot, labels);
  const overlay = type && pricingOverlay(snapshot, type, labels);
  return overlay ? [priceFact(overlay.name, priceOf(snapshot, labels))] : [];
}

export function launchOverlayFacts(snapshot: Snapshot, poolName: string, planned: Offering): string[] {
  const pool = snapshot.pools.find(({ name }) => name === poolName);
  const type = pool?.types.find(({ name }) => name === planned.instanceType);
  if (!pool || !type) return [];
  const overlays = overlaysForPool(rulingOf(snapshot).inForce, pool.labels);
  const isPlanned = ({ zone, capacityType }: Offering): boolean =>
    zone === planned.zone && capacityType === planned.capacityType && isPriceable(capacityType);
  const pricing = overlays.find((each) => each.price && matchingOfferings(type, each).some(isPlanned));
  const facts = pricing && planned.listPrice ? [priceFact(pricing.name, planned.listPrice)] : [];
  const given = new Set<string>();
  for (const overlay of overlays.filter((each) => matchingOfferings(type, each).length > 0)) {
    const own = pickEntries(overlay.capacity, (_, name) => !given.has(name));
    for (const name in own) given.add(name);
    if (Object.keys(own).length > 0)
      facts.push(`NodeOverlay ${overlay.name} gives it ${amounts(formatResources(own))}`);
  }
  return facts;
}

function priceFact(name: string, listPrice: number): string {
  return `NodeOverlay ${name} sets that price; the list price is $${listPrice.toFixed(4)}`;
}

function amounts(capacity: Record<string, string>): string {
  return Object.entries(capacity)
    .map(([name, amount]) => `${amount} of ${name}`)
    .join(', ');
}
