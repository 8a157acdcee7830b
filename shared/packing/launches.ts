import { refOf } from '../catalog/offerings.ts';
import { remember } from '../model/cache.ts';
import type { Offering } from '../model/catalog.ts';
import { increase } from '../model/collections.ts';
import { compareText } from '../model/hash.ts';
import { namespaceOf } from '../model/pods.ts';
import { sumResources } from '../model/resources.ts';
import { podInfoOf } from '../scheduling/pod-info.ts';
import type { Machine } from '../snapshot/types.ts';
import type { Group } from './groups.ts';
import { type Draft, podsOf } from './lots.ts';
import { findOfferings, limitUsageOf, type Terms } from './offerings.ts';
import { isInSamePlace, PartitionBalance } from './partitions.ts';
import type { Choice } from './shelf.ts';
import type { PlannedLaunch } from './types.ts';

/** Gives each draft its alternatives, out of whatever the limits have left once every node is paid for. */
export function toLaunches(drafts: readonly Draft[], terms: Terms, machines: readonly Machine[]): PlannedLaunch[] {
  const balance = new ZoneBalance();
  const partitions = new PartitionBalance(machines);
  return drafts.map((draft) => {
    const { poolName, custom } = draft.shelf;
    terms.allowance.refund(poolName, limitUsageOf(draft.core));
    const found = findOfferings(draft, terms);
    const first = partitions.choose(balance.choose(draft, found.offerings), found.offerings);
    const offerings = found.offerings.filter((choice) => isInSamePlace(choice, first));
    const fallback = found.fallback.filter((choice) => isInSamePlace(choice, first));
    const limitUsage = limitUsageOf([...offerings, ...fallback]);
    terms.allowance.spend(poolName, limitUsage);
    const pods = podsOf(draft.shares).sort(
      (a, b) => compareText(namespaceOf(a), namespaceOf(b)) || compareText(a.metadata.name, b.metadata.name),
    );
    return {
      poolName,
      offerings: [first, ...offerings.filter((choice) => choice !== first)].map(offeringOf),
      fallback: fallback.map(offeringOf),
      labels: custom,
      pods,
      requests: sumResources([first.size.overhead, ...pods.map((pod) => podInfoOf(pod, draft.shelf.cache).requests)]),
      limitUsage,
    };
  });
}

function offeringOf({ offering }: Choice): Offering {
  const { pricePerHour, listPrice } = offering;
  return { ...refOf(offering), pricePerHour, ...(listPrice && { listPrice }) };
}

/** Between zones of one price, takes the one that has the fewest of a node's workloads, and then the fewest nodes. */
class ZoneBalance {
  private readonly pods = new Map<Group, Map<string, number>>();
  private readonly nodes = new Map<string, number>();

  choose({ shares }: Draft, offerings: Draft['core']): Choice {
    const held = shares.flatMap(({ lot, units }) =>
      lot.members.map(({ group }) => ({ zones: remember(this.pods, group, () => new Map()), count: units.length })),
    );
    const crowd = ({ offering }: Choice): number =>
      held.reduce((total, { zones, count }) => total + count * (zones.get(offering.zone) ?? 0), 0);
    const nodes = ({ offering }: Choice): number => this.nodes.get(offering.zone) ?? 0;
    const [planned] = offerings;
    const [chosen = planned] = offerings
      .filter(({ type, cost }) => type === planned.type && cost === planned.cost)
      .sort((a, b) => crowd(a) - crowd(b) || nodes(a) - nodes(b));
    for (const { zones, count } of held) increase(zones, chosen.offering.zone, count);
    increase(this.nodes, chosen.offering.zone, 1);
    return chosen;
  }
}
