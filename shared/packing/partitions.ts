import { PLACEMENT_LABEL } from '../catalog/reservations/placement-groups.ts';
import { increase } from '../model/collections.ts';
import type { Machine } from '../snapshot/types.ts';
import type { Choice } from './shelf.ts';

/** A launch names one partition of a placement group: of those that suit its pods, the one with the fewest nodes. */
export class PartitionBalance {
  private nodes?: Map<string, number>;

  constructor(private readonly machines: readonly Machine[]) {}

  /** Gives the twin of `first` in that partition. */
  choose(first: Choice, offerings: readonly Choice[]): Choice {
    if (!first.offering.partition) return first;
    const nodes = this.nodes ?? new Map<string, number>();
    if (!this.nodes) for (const { labels } of this.machines) increase(nodes, placeOf(labels), 1);
    this.nodes = nodes;
    const crowd = ({ offering }: Choice): number => nodes.get(placeOf(offering.labels)) ?? 0;
    const [chosen = first] = offerings
      .filter(
        ({ type, cost, offering }) =>
          type === first.type && cost === first.cost && offering.zone === first.offering.zone,
      )
      .sort((a, b) => crowd(a) - crowd(b));
    increase(nodes, placeOf(chosen.offering.labels), 1);
    return chosen;
  }
}

/** One request launches into one reservation, one partition, and one zone of a group whose room is counted. */
export function isInSamePlace({ offering: a }: Choice, { offering: b }: Choice): boolean {
  return a.partition === b.partition && a.counts?.join() === b.counts?.join();
}

function placeOf(labels: Machine['labels']): string {
  return [labels[PLACEMENT_LABEL.id], labels[PLACEMENT_LABEL.partition]].join();
}
