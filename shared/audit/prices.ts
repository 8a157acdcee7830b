// What a machine costs, worked out a second time. The planner's word is taken for which overlays are in force, their
// order, and the labels that they see.
import { currentLabelName } from '../catalog/labels.ts';
import { reservedPrice } from '../catalog/reservations/offerings.ts';
import type { CapacityType, InstanceType } from '../model/catalog.ts';
import type { NodeOverlay } from '../model/karpenter.ts';
import type { Labels } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { meetsRequirement } from '../model/selectors.ts';
import { labelsForOverlays } from '../snapshot/overlays/machines.ts';
import { LEAST_SHARE } from '../snapshot/overlays/overlay.ts';
import { resolveOverlays } from '../snapshot/overlays/resolve.ts';
import type { Sources } from '../snapshot/types.ts';

interface Bought {
  instanceType?: string;
  zone?: string;
  capacityType: CapacityType;
}

export type PriceList = (bought: Bought, labels: Labels) => number | undefined;

export function priceList(sources: Sources): PriceList {
  const types = new Map(sources.catalog.instanceTypes.map((type) => [type.name, type]));
  const written = new Map(sources.objects.nodeOverlays.map(({ metadata, spec }) => [metadata.name, spec]));
  const specs = resolveOverlays(sources)
    .inForce.flatMap(({ name }) => written.get(name) ?? [])
    .filter((spec) => spec.price ?? spec.priceAdjustment);

  const overlaid = (type: InstanceType, labels: Labels, listed: number): number => {
    const seen = specs.length > 0 ? labelsForOverlays(sources, type, labels) : {};
    const spec = specs.find(({ requirements }) =>
      requirements.every((each) => meetsRequirement(each, seen[currentLabelName(each.key)])),
    );
    return spec ? Math.max(priceBy(spec, listed), listed * LEAST_SHARE) : listed;
  };
  return ({ instanceType = '', capacityType, zone }, labels) => {
    const type = types.get(instanceType);
    const market = capacityType === 'reserved' ? 'on-demand' : capacityType;
    const onMarket = type?.offerings.filter((each) => each.capacityType === market) ?? [];
    const listed = (onMarket.find((each) => each.zone === zone) ?? onMarket[0])?.pricePerHour;
    if (!type || !listed) return undefined;
    if (capacityType === 'reserved') return reservedPrice(listed);
    return overlaid(
      type,
      { ...labels, ...(zone && { [LABEL.zone]: zone }), [LABEL.capacityType]: capacityType },
      listed,
    );
  };
}

function priceBy({ price, priceAdjustment = '' }: NodeOverlay['spec'], listed: number): number {
  if (price !== undefined) return Number(price);
  const [amount, isPercent] = [Number(priceAdjustment.replace('%', '')), priceAdjustment.includes('%')];
  return listed + (isPercent ? (listed * amount) / 100 : amount);
}

export function overlayAssumptions(sources: Sources): string[] {
  const count = resolveOverlays(sources).inForce.filter(({ price }) => price).length;
  return count > 0 ? [`Where a NodeOverlay sets a price, that counts in place of the list price (${count}).`] : [];
}
