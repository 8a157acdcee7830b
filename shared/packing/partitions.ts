import { PLACEMENT_LABEL } from '../catalog/reservations/placement-groups.ts';
import { append, groupBy } from '../model/collections.ts';
import type { Machine } from '../snapshot/types.ts';
import type { NodeOption, NodeOptions } from './pool-offerings.ts';

/** A launch names one partition of a placement group. This finds the option like `first` in the one with the fewest nodes. */
export function partitionBalancer(
  machines: readonly Machine[],
): (first: NodeOption, options: NodeOptions) => NodeOption {
  let known: Map<string, unknown[]> | undefined;
  return (first, options) => {
    if (!first.offering.partition) return first;
    known ??= groupBy(machines, ({ labels }) => partitionOf(labels));
    const nodes = ({ offering }: NodeOption): number => known?.get(partitionOf(offering.labels))?.length ?? 0;
    const [chosen = first] = options
      .filter(({ type, cost }) => type === first.type && cost === first.cost)
      .filter(({ offering }) => offering.zone === first.offering.zone)
      .sort((a, b) => nodes(a) - nodes(b));
    append(known, partitionOf(chosen.offering.labels), chosen);
    return chosen;
  };
}

/** One request launches into one reservation, one partition, and one zone of a group whose room is counted. */
export function isInSamePlace({ offering: a }: NodeOption, { offering: b }: NodeOption): boolean {
  return a.partition === b.partition && a.counts?.join() === b.counts?.join();
}

function partitionOf(labels: Machine['labels']): string {
  return [labels[PLACEMENT_LABEL.id], labels[PLACEMENT_LABEL.partition]].join();
}
