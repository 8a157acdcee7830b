// Instance types as the overlays make them for one pool.

import type { Offering, SizedType } from '../../model/catalog.ts';
import type { Labels } from '../../model/kube.ts';
import type { PoolTemplate } from '../pool-template.ts';
import type { TypeSources } from '../types.ts';
import {
  addedCapacity,
  adjustedPrice,
  allocatableWith,
  isPriceable,
  matchingOfferings,
  type Overlay,
  overlaysForPool,
} from './overlay.ts';
import { resolveOverlays } from './resolve.ts';

const CACHED_RESULTS = 16;

/** Equal inputs give the same array, and so do pools that the same overlays match. */
export function withOverlays(sources: TypeSources, { types, labels }: PoolTemplate): readonly SizedType[] {
  const overlays = overlaysForPool(resolveOverlays(sources).inForce, labels);
  if (overlays.length === 0) return types;
  const make = (): SizedType[] => types.map((type) => overlaid(type, overlays));
  return sources.cache.getByText(withOverlays, types, JSON.stringify(overlays), make, CACHED_RESULTS);
}

/** The overlays in force on a pool's type, heaviest first, and the one that sets the price of an offering of it. */
export function overlaysOn(
  sources: TypeSources,
  poolLabels: Labels,
  type: SizedType,
  offering?: Offering,
): { overlays: Overlay[]; pricing?: Overlay } {
  const ofPool = overlaysForPool(resolveOverlays(sources).inForce, poolLabels);
  const overlays = ofPool.filter((each) => matchingOfferings(type, each).length > 0);
  const isPriced = ({ zone, capacityType }: Offering): boolean =>
    zone === offering?.zone && capacityType === offering.capacityType && isPriceable(capacityType);
  return { overlays, pricing: overlays.find((each) => each.price && matchingOfferings(type, each).some(isPriced)) };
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
