import type { Catalog, InstanceType, Offering, PricedCapacityType } from '../model/catalog.ts';
import { compareText } from '../model/hash.ts';

/** Dollars an hour, or undefined for what is not on sale. */
export type PriceOf = (instanceType: string, zone: string) => number | undefined;
export type Prices = Record<PricedCapacityType, PriceOf>;

/** A type before it is priced. */
export interface Hardware {
  type: Omit<InstanceType, 'offerings'>;
  zones: readonly string[];
  capacityTypes: readonly PricedCapacityType[];
}

/** What has no price cannot be compared, so it is not offered. */
export function priceTypes(hardware: readonly Hardware[], prices: Prices): InstanceType[] {
  return hardware
    .map(({ type, zones, capacityTypes }) => ({
      ...type,
      offerings: [...new Set(zones)].sort(compareText).flatMap((zone) =>
        capacityTypes.flatMap((capacityType): Offering[] => {
          const pricePerHour = prices[capacityType](type.name, zone);
          return pricePerHour ? [{ instanceType: type.name, zone, capacityType, pricePerHour }] : [];
        }),
      ),
    }))
    .filter((type) => type.offerings.length > 0 || type.isSoldInBlocks)
    .sort((a, b) => compareText(a.name, b.name));
}

/** The same types and On-Demand prices, with the given Spot prices. */
export function withSpotPrices(catalog: Catalog, spot: PriceOf): InstanceType[] {
  const hardware = catalog.instanceTypes.map(({ offerings, ...type }): Hardware => {
    return { type, zones: offerings.map((offering) => offering.zone), capacityTypes: ['on-demand', 'spot'] };
  });
  return priceTypes(hardware, { 'on-demand': zonalPrices(catalog, 'on-demand'), spot });
}

export function zonalPrices(catalog: Catalog, capacityType: PricedCapacityType): PriceOf {
  const prices = new Map(
    offeringsOf(catalog, capacityType).map((each) => [`${each.instanceType}/${each.zone}`, each.pricePerHour]),
  );
  return (instanceType, zone) => prices.get(`${instanceType}/${zone}`);
}

/** One price for every zone, those that the catalog does not have included. */
export function regionalPrices(catalog: Catalog, capacityType: PricedCapacityType): PriceOf {
  const prices = new Map(offeringsOf(catalog, capacityType).map((each) => [each.instanceType, each.pricePerHour]));
  return (instanceType) => prices.get(instanceType);
}

export function firstPrice(...sources: (PriceOf | undefined)[]): PriceOf {
  return (instanceType, zone) =>
    sources.reduce<number | undefined>((price, source) => price ?? source?.(instanceType, zone), undefined);
}

/** How many times more expensive `local` is than `reference` for the median type, where they have types in common. */
export function priceLevel(hardware: readonly Hardware[], local: PriceOf, reference: PriceOf): number | undefined {
  const ratios = hardware
    .map(({ type, zones: [zone = ''] }) => (local(type.name, zone) ?? 0) / (reference(type.name, zone) ?? 0))
    .filter((ratio) => ratio > 0 && Number.isFinite(ratio))
    .sort((a, b) => a - b);
  return ratios[Math.floor(ratios.length / 2)];
}

export function scaledPrices(prices: PriceOf, factor: number): PriceOf {
  return (instanceType, zone) => {
    const price = prices(instanceType, zone);
    return price && (factor === 1 ? price : Number((price * factor).toPrecision(6)));
  };
}

function offeringsOf(catalog: Catalog, capacityType: PricedCapacityType): Offering[] {
  return catalog.instanceTypes.flatMap((type) =>
    type.offerings.filter((offering) => offering.capacityType === capacityType),
  );
}
