// Instance types as the overlays make them for one pool.

import { WELL_KNOWN_LABELS } from '../../catalog/labels.ts';
import type { Cache } from '../../model/cache.ts';
import type { SizedOffering, SizedType } from '../../model/catalog.ts';
import type { Labels } from '../../model/kube.ts';
import { meetsRequirement } from '../../model/selectors.ts';
import { addedCapacity, adjustedPrice, allocatableWith, isPriceable, meetsAll, type Overlay } from './overlay.ts';

const CACHED_RESULTS = 16;

/** Those whose requirements on a pool's own labels hold. What is left of their requirements is for offerings to meet. */
export function overlaysForPool(overlays: readonly Overlay[], poolLabels: Labels): Overlay[] {
  return overlays.flatMap((overlay) => {
    const own = overlay.requirements.filter(({ key }) => !WELL_KNOWN_LABELS.has(key));
    const requirements = overlay.requirements.filter(({ key }) => WELL_KNOWN_LABELS.has(key));
    return meetsAll(own, poolLabels) ? { ...overlay, requirements } : [];
  });
}

export function matchingOfferings(type: SizedType, { requirements }: Overlay): SizedOffering[] {
  // Most overlays rule most types out, which needs no look at each offering.
  const fails = requirements.some((each) => each.key in type.labels && !meetsRequirement(each, type.labels[each.key]));
  if (fails) return [];
  const rest = requirements.filter(({ key }) => !(key in type.labels));
  return type.offerings.filter((offering) => meetsAll(rest, offering.labels));
}

/** `overlays` come heaviest first. Equal inputs give the same array, and so do pools that the same overlays match. */
export function withOverlays(
  types: readonly SizedType[],
  overlays: readonly Overlay[],
  poolLabels: Labels,
  cache: Cache,
): readonly SizedType[] {
  const own = overlaysForPool(overlays, poolLabels);
  if (own.length === 0) return types;
  return cache.getByText(
    withOverlays,
    types,
    JSON.stringify(own),
    () => types.map((type) => overlaid(type, own)),
    CACHED_RESULTS,
  );
}

function overlaid(type: SizedType, overlays: readonly Overlay[]): SizedType {
  const matches = overlays
    .map((overlay) => ({ overlay, offerings: matchingOfferings(type, overlay) }))
    .filter(({ offerings }) => offerings.length > 0);
  if (matches.length === 0) return type;
  // As under Karpenter, one matching offering gives the resources to the whole type.
  const added = addedCapacity(matches.map(({ overlay }) => overlay));
  return {
    ...type,
    capacity: { ...type.capacity, ...added },
    allocatable: allocatableWith(type.allocatable, added),
    offerings: type.offerings.map((offering) => {
      const change = matches.find((each) => each.overlay.price && each.offerings.includes(offering))?.overlay.price;
      if (!change || !isPriceable(offering.capacityType)) return offering;
      const listPrice = offering.pricePerHour;
      return { ...offering, pricePerHour: adjustedPrice(listPrice, change), listPrice };
    }),
  };
}
