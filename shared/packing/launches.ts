import { refOf } from '../catalog/offerings.ts';
import { PLACEMENT_LABEL } from '../catalog/reservations/placement-groups.ts';
import { remember } from '../model/cache.ts';
import type { Offering } from '../model/catalog.ts';
import { increase, sumOf } from '../model/collections.ts';
import { compareText } from '../model/hash.ts';
import { namespaceOf } from '../model/pods.ts';
import { sumResources } from '../model/resources.ts';
import { podInfoOf } from '../scheduling/pod-info.ts';
import type { Machine } from '../snapshot/types.ts';
import { allOptions, type LaunchContext } from './launch-offerings.ts';
import { limitUsageOf } from './limits.ts';
import type { PodGroup } from './pod-groups.ts';
import { type NewNode, podsOf } from './pod-items.ts';
import type { NodeOption, NodeOptions } from './pool-offerings.ts';
import type { PlannedLaunch } from './types.ts';

/** Gives each node its alternative offerings, out of whatever the limits have left once every node is charged. */
export function toLaunches(
  nodes: readonly NewNode[],
  context: LaunchContext,
  machines: readonly Machine[],
): PlannedLaunch[] {
  const chooseZone = zoneBalancer();
  const choosePartition = partitionBalancer(machines);
  return nodes.map((node) => {
    context.limits.refund(node.options);
    const found = allOptions(node, context);
    const first = choosePartition(chooseZone(node, found.options), found.options);
    const options = found.options.filter((option) => isInSamePlace(option, first));
    const fallback = found.fallback.filter((option) => isInSamePlace(option, first));
    const others = options.filter((option) => option !== first);
    const charged: NodeOptions = [first, ...others, ...fallback];
    context.limits.charge(charged);
    const pods = podsOf(node.contents).sort(
      (a, b) => compareText(namespaceOf(a), namespaceOf(b)) || compareText(a.metadata.name, b.metadata.name),
    );
    return {
      poolName: node.pool.name,
      offerings: [first, ...others].map(offeringOf),
      fallback: fallback.map(offeringOf),
      labels: node.pool.customLabels,
      pods,
      requests: sumResources([
        first.size.overhead,
        ...pods.map((pod) => podInfoOf(pod, context.filter.cache).requests),
      ]),
      limitUsage: limitUsageOf(charged),
    };
  });
}

function offeringOf({ offering }: NodeOption): Offering {
  const { pricePerHour, listPrice } = offering;
  return { ...refOf(offering), pricePerHour, ...(listPrice && { listPrice }) };
}

/** Between zones of one price, takes the one that has the fewest of a node's workloads, and then the fewest nodes. */
function zoneBalancer(): (node: NewNode, options: NodeOptions) => NodeOption {
  const podsByZone = new Map<PodGroup, Map<string, number>>();
  const nodesByZone = new Map<string, number>();
  return ({ contents }, options) => {
    const groups = contents.flatMap(({ item, podSets }) =>
      item.ruleSets.map(({ group }) => ({
        zones: remember(podsByZone, group, () => new Map()),
        count: podSets.length,
      })),
    );
    const replicas = ({ offering }: NodeOption): number =>
      sumOf(groups, ({ zones, count }) => count * (zones.get(offering.zone) ?? 0));
    const nodes = ({ offering }: NodeOption): number => nodesByZone.get(offering.zone) ?? 0;
    const [planned] = options;
    const [chosen = planned] = options
      .filter(({ type, cost }) => type === planned.type && cost === planned.cost)
      .sort((a, b) => replicas(a) - replicas(b) || nodes(a) - nodes(b));
    for (const { zones, count } of groups) increase(zones, chosen.offering.zone, count);
    increase(nodesByZone, chosen.offering.zone, 1);
    return chosen;
  };
}

/** Finds the option like `first` in the partition of its placement group that has the fewest nodes. */
function partitionBalancer(machines: readonly Machine[]): (first: NodeOption, options: NodeOptions) => NodeOption {
  const nodesByPartition = new Map<string, number>();
  return (first, options) => {
    if (!first.offering.partition) return first;
    if (nodesByPartition.size === 0)
      for (const { labels } of machines) increase(nodesByPartition, partitionOf(labels), 1);
    const nodes = ({ offering }: NodeOption): number => nodesByPartition.get(partitionOf(offering.labels)) ?? 0;
    const [chosen = first] = options
      .filter(({ type, cost }) => type === first.type && cost === first.cost)
      .filter(({ offering }) => offering.zone === first.offering.zone)
      .sort((a, b) => nodes(a) - nodes(b));
    increase(nodesByPartition, partitionOf(chosen.offering.labels), 1);
    return chosen;
  };
}

/** One request launches into one reservation, one partition, and one zone of a group whose room is counted. */
function isInSamePlace({ offering: a }: NodeOption, { offering: b }: NodeOption): boolean {
  return a.partition === b.partition && a.counts?.join() === b.counts?.join();
}

function partitionOf(labels: Machine['labels']): string {
  return [labels[PLACEMENT_LABEL.id], labels[PLACEMENT_LABEL.partition]].join();
}
