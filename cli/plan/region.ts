import { builtInCatalog } from '../../shared/catalog/built-in.ts';
import { priceTypes, regionalPrices } from '../../shared/catalog/prices.ts';
import type { Catalog } from '../../shared/model/catalog.ts';
import { LABEL } from '../../shared/model/names.ts';
import type { ClusterObjects } from '../../shared/snapshot/types.ts';

/** Matches the start of a zone's name, a Local Zone's included. */
const REGION = /^[a-z]{2,4}(-[a-z]+)+-\d+/;

function zonesOf({ nodes, nodeClasses }: ClusterObjects): string[] {
  const zones = [
    ...nodes.flatMap(({ metadata }) => metadata.labels?.[LABEL.zone] ?? []),
    ...nodeClasses.flatMap(({ status }) => status?.subnets ?? []).map(({ zone }) => zone),
  ];
  return [...new Set(zones)].sort();
}

export function regionOf(objects: ClusterObjects): string | undefined {
  return zonesOf(objects)
    .map((zone) => REGION.exec(zone)?.[0])
    .find(Boolean);
}

/** The built-in catalog. For a cluster in another region, its types and prices are moved to that cluster's zones. */
export function builtInCatalogFor(objects: ClusterObjects): Catalog {
  const catalog = builtInCatalog();
  const region = regionOf(objects);
  if (!region || region === catalog.region) return catalog;
  const zones = zonesOf(objects);
  const capacityTypes = ['on-demand', 'spot'] as const;
  const instanceTypes = priceTypes(
    catalog.instanceTypes.map((type) => ({ type, zones, capacityTypes })),
    { 'on-demand': regionalPrices(catalog, 'on-demand'), spot: regionalPrices(catalog, 'spot') },
  );
  return { ...catalog, region, zones: zones.map((name) => ({ name })), instanceTypes };
}

export function regionWarnings({ region }: Catalog): string[] {
  const home = builtInCatalog().region;
  return region === home ? [] : [`The cluster is in ${region}, and is planned with the types and prices of ${home}`];
}
