import { EFA_RESOURCE } from '../catalog/allocatable.ts';
import { isSameOffering, labelsOfOffering } from '../catalog/offerings.ts';
import { reservedPrice } from '../catalog/reservations/offerings.ts';
import type { Catalog, InstanceType, SizedType } from '../model/catalog.ts';
import type { Order } from '../model/claim-records.ts';
import { pickEntries } from '../model/collections.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import type { Labels } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { maxResources, minResources, parseResources } from '../model/resources.ts';
import type { Machine, Sources } from './types.ts';

export type PriceSources = Pick<Sources, 'catalog' | 'cache'>;
type Expectation = Pick<Machine, 'labels' | 'allocatable' | 'limitUsage' | 'pricePerHour' | 'volumeLimit'>;

/** What can be relied on of a claim's node before it reports for itself, whichever offering EC2 picks. */
export function expectationOf(
  sources: PriceSources,
  claim: NodeClaim,
  order: Order | undefined,
  types: readonly SizedType[],
): Expectation {
  const known = claim.metadata.labels ?? {};
  const ordered = [...(order?.offerings ?? []), ...(order?.fallback ?? [])];
  const names = new Set(
    known[LABEL.instanceType] ? [known[LABEL.instanceType]] : ordered.map((offering) => offering.instanceType),
  );
  const candidates = types.filter((type) => names.has(type.name));
  const possibleLabels = ordered.map((wanted) => {
    const type = candidates.find(({ name }) => name === wanted.instanceType);
    const offering = type?.offerings.find((each) => isSameOffering(each, wanted));
    return { ...type?.labels, ...offering?.labels, ...labelsOfOffering(wanted) };
  });
  const { capacity, allocatable } = claim.status ?? {};
  // With its class gone, a claim is still known to be at least as large as what it was bought for.
  const requests = parseResources(claim.spec.resources?.requests);
  const requested = candidates.length === 0 ? [requests] : [];
  const least = allocatable
    ? parseResources(allocatable)
    : minResources([...requested, ...candidates.map((type) => type.allocatable)]);
  return {
    labels: { ...commonLabels(possibleLabels), ...known },
    // EFA interfaces are attached only for a claim that asks for them.
    allocatable: pickEntries(least, (_, name) => name !== EFA_RESOURCE || name in requests),
    limitUsage: {
      ...(capacity
        ? parseResources(capacity)
        : maxResources([...requested, ...candidates.map((type) => type.capacity)])),
      nodes: 1,
    },
    pricePerHour: priceOf(sources, known) || (ordered[0]?.pricePerHour ?? 0),
    volumeLimit: candidates.length > 0 ? Math.min(...candidates.map((type) => type.volumeLimit)) : undefined,
  };
}

function commonLabels(all: readonly Labels[]): Labels {
  return pickEntries(all[0] ?? {}, (value, key) => all.every((labels) => labels[key] === value));
}

export function instanceTypeOf({ catalog, cache }: PriceSources, labels: Labels): InstanceType | undefined {
  return cache.get(typesByName, catalog, () => typesByName(catalog)).get(labels[LABEL.instanceType] ?? '');
}

function typesByName({ instanceTypes }: Catalog): Map<string, InstanceType> {
  return new Map(instanceTypes.map((type) => [type.name, type]));
}

/** The price of a node with these labels, or zero. A zone that the catalog lacks takes another zone's price. */
export function priceOf(sources: PriceSources, labels: Labels): number {
  const market = labels[LABEL.capacityType] ?? labels['eks.amazonaws.com/capacityType'];
  const capacityType = market?.toLowerCase() === 'spot' ? 'spot' : 'on-demand';
  const offerings =
    instanceTypeOf(sources, labels)?.offerings.filter((each) => each.capacityType === capacityType) ?? [];
  const price = (offerings.find((offering) => offering.zone === labels[LABEL.zone]) ?? offerings[0])?.pricePerHour ?? 0;
  return market === 'reserved' ? reservedPrice(price) : price;
}
