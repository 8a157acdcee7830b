import type { Catalog, InstanceType, Offering, PricedCapacityType } from '../model/catalog.ts';
import { compareText } from '../model/hash.ts';

/** Dollars an hour, or undefined for what is not on sale. */
export type PriceOf = (instanceType: string, zone: string) => number | undefined;
export type Prices = Record<PricedCapacityType, PriceOf>;

/** A type before it is priced. */
export interface Hardware {
  type: Omit<InstanceType, 'offerings'>;
  zones: readonly string[];
  markets: readonly PricedCapacityType[];
}

/** What has no price cannot be compared, so it is not offered. */
export function priceTypes(hardware: readonly Hardware[], prices: Prices): InstanceType[] {
  return hardware
    .map(({ type, zones, markets }) => ({
      ...type,
      offerings: [...new Set(zones)].sort(compareText).flatMap((zone) =>
        markets.flatMap((capacityType): Offering[] => {
          const pricePerHour = prices[capacityType](type.name, zone);
          return pricePerHour ? [{ instanceType: type.name, zone, capacityType, pricePerHour }] : [];
        }),
      ),
    }))
    .filter((type) => type.offerings.length > 0 || type.isSoldInBlocks)
    .sort((a, b) => compareText(a.name, b.name));
}

/** The same types and On-Demand prices, with the Spot market as it is now. */
export function withSpotPrices(catalog: Catalog, spot: PriceOf): InstanceType[] {
  const hardware = catalog.instanceTypes.map(({ offerings, ...type }): Hardware => {
    return { type, zones: offerings.map((offering) => offering.zone), markets: ['on-demand', 'spot'] };
  });
  return priceTypes(hardware, { 'on-demand': zonalPrices(catalog, 'on-demand'), spot });
}

export function zonalPrices(catalog: Catalog, market: PricedCapacityType): PriceOf {
  const prices = new Map(
    offeringsOn(catalog, market).map((each) => [`${each.instanceType}/${each.zone}`, each.pricePerHour]),
  );
  return (instanceType, zone) => prices.get(`${instanceType}/${zone}`);
}

/** One price for every zone, those that the catalog does not have included. */
export function regionalPrices(catalog: Catalog, market: PricedCapacityType): PriceOf {
  const prices = new Map(offeringsOn(catalog, market).map((each) => [each.instanceType, each.pricePerHour]));
  return (instanceType) => prices.get(instanceType);
}

export function firstPrice(...sources: (PriceOf | undefined)[]): PriceOf {
  return (instanceType, zone) =>
    sources.reduce<number | undefined>((price, source) => price ?? source?.(instanceType, zone), undefined);
}

/** How many times dearer `local` is than `reference` for the median type, where they have types in common. */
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

function offeringsOn(catalog: Catalog, market: PricedCapacityType): Offering[] {
  return catalog.instanceTypes.flatMap((type) => type.offerings.filter((offering) => offering.capacityType === market));
}
