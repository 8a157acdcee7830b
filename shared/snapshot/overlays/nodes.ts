// Overlays on nodes that exist. A node must cost what its offering does, or each would look dearer than its own twin.
import { typeLabels, WELL_KNOWN_LABELS } from '../../catalog/labels.ts';
import { TENANCY_LABEL } from '../../launch/tenancy.ts';
import type { InstanceType } from '../../model/catalog.ts';
import { pickEntries } from '../../model/collections.ts';
import type { Labels } from '../../model/kube.ts';
import { LABEL } from '../../model/names.ts';
import { type RulingSources, rulingOf } from './conflicts.ts';
import { adjustedPrice, isPriceable, meetsAll, type Overlay } from './overlay.ts';

/**
 * The labels that overlays see on a node: those known before it was bought. Labels that came later would make it
 * differ from its offering. A node of no pool has no offering, so all of its labels count.
 */
export function labelsForOverlays(sources: RulingSources, type: InstanceType, labels: Labels): Labels {
  const ofPool = rulingOf(sources).poolLabels.get(labels[LABEL.nodePool] ?? '');
  const market = labels[LABEL.capacityType] ?? labels['eks.amazonaws.com/capacityType'] ?? 'on-demand';
  return {
    ...(ofPool ? { ...ofPool, ...pickEntries(labels, (_, key) => WELL_KNOWN_LABELS.has(key)) } : labels),
    ...sources.cache.get(typeLabels, type, () => typeLabels(type, sources.catalog.region)),
    ...pickEntries(labels, (_, key) => key === LABEL.os || key === TENANCY_LABEL),
    [LABEL.capacityType]: market.toLowerCase().replace('_', '-'),
  };
}

/** The overlay that sets the price of a node with these labels. */
export function pricingOverlay(sources: RulingSources, type: InstanceType, labels: Labels): Overlay | undefined {
  const { inForce } = rulingOf(sources);
  if (inForce.length === 0) return undefined;
  const seen = labelsForOverlays(sources, type, labels);
  if (!isPriceable(seen[LABEL.capacityType])) return undefined;
  return inForce.find(({ price, requirements }) => price && meetsAll(requirements, seen));
}

export function overlaidPrice(sources: RulingSources, type: InstanceType, labels: Labels, listPrice: number): number {
  const change = pricingOverlay(sources, type, labels)?.price;
  return change && listPrice > 0 ? adjustedPrice(listPrice, change) : listPrice;
}
