// The ways to buy other nodes for workloads that the chosen ones cannot spread.

import { remember } from '../../model/cache.ts';
import { groupBy } from '../../model/collections.ts';
import { chooseFrom } from '../choose-nodes.ts';
import { type ItemPods, merge, type NewNode, type PodItem } from '../pod-items.ts';
import { isPreBound, type Layout, zoneOf } from './layout.ts';
import { replicaOf, without } from './swaps.ts';
import type { Workload } from './workloads.ts';

/** Up to this many nodes are packed again from scratch. */
const MOST_REPACKED = 8;

/** Gives all the nodes of the new plan, or none if a pod would be left out. It may change the layout and the limits. */
export type Repack = (layout: Layout, wanted: readonly Workload[]) => NewNode[] | undefined;

/** Packs each half of every workload by itself. */
export const inHalves: Repack = (layout, wanted) =>
  repackAround(layout, wanted, (nodes) => {
    if (!nodes.every(isPreBound)) return undefined;
    const halves: [ItemPods[], ItemPods[]] = [[], []];
    const turns = new Map<Workload | PodItem, number>();
    for (const { item, podSets } of contentsOf(nodes).sort(
      (a, b) => (b.item.needs.cpu ?? 0) - (a.item.needs.cpu ?? 0),
    )) {
      const sides = groupBy(podSets, (pods) => {
        const owner = pods.map((pod) => layout.workloads.get(pod)).find(Boolean) ?? item;
        const turn = remember(turns, owner, () => turns.size);
        turns.set(owner, turn + 1);
        return turn % 2;
      });
      for (const [side, own] of sides) halves[side]?.push({ item, podSets: own });
    }
    return halves;
  });

/** Packs the pods together, with no node allowed all the replicas of a workload that is spread or wanted. */
export const withCaps: Repack = (layout, wanted) =>
  repackAround(layout, wanted, (nodes) => {
    const isCapped = (workload?: Workload): boolean =>
      workload !== undefined && (wanted.includes(workload) || layout.lackOf([workload]) === 0);
    const entries = contentsOf(nodes).flatMap(({ item, podSets }) =>
      [...groupBy(podSets, ([pod]) => pod && layout.workloads.get(pod))].map(([workload, own]) => ({
        item: { ...item, maxPerNode: isCapped(workload) ? Math.max(1, own.length - 1) : undefined },
        podSets: own,
      })),
    );
    return [entries];
  });

/** Takes one replica of each workload to further nodes, and shrinks the nodes that they leave. Nothing else moves. */
export const withOneMoved: Repack = (layout, wanted) => {
  const moved = new Map<number, ItemPods[]>();
  const taken = new Set<Workload | undefined>();
  for (const workload of wanted) {
    const [slot] = [...(layout.slotsOf.get(workload) ?? [])]
      .filter(({ node }) => isPreBound(node))
      .sort((a, b) => (b.replicas.get(workload) ?? 0) - (a.replicas.get(workload) ?? 0));
    const replica = slot && !taken.has(workload) && replicaOf(workload, slot, layout);
    if (!slot || !replica) continue;
    const contents = without(slot.node.contents, replica);
    const node = contents.length > 0 && layout.priced(slot, { ...slot.node, contents }, zoneOf(slot.node));
    if (!node) continue;
    layout.put(slot, node);
    for (const pod of replica.pods) taken.add(layout.workloads.get(pod));
    remember(moved, node.pool.weight, () => []).push({ item: replica.item, podSets: [replica.pods] });
  }
  const added = [...moved].map(([weight, entries]) => packIn(weight, merge(entries), layout));
  return allOf([layout.nodes, ...added]);
};

/** Packs the workloads' nodes again, and with them the others if all are few. Pods stay in pools of their weight. */
function repackAround(
  layout: Layout,
  wanted: readonly Workload[],
  partsOf: (nodes: readonly NewNode[]) => ItemPods[][] | undefined,
): NewNode[] | undefined {
  const own = new Set(wanted.flatMap((workload) => [...(layout.slotsOf.get(workload) ?? [])].map(({ node }) => node)));
  const weights = new Set([...own].map(({ pool }) => pool.weight));
  const peers = layout.nodes.filter(({ pool }) => weights.has(pool.weight));
  const nodes = peers.length <= MOST_REPACKED ? peers : [...own];
  if (nodes.length > MOST_REPACKED) return undefined;
  for (const { options } of nodes) layout.context.limits.refund(options);
  const added = [...groupBy(nodes, ({ pool }) => pool.weight)].flatMap(
    ([weight, alike]) => partsOf(alike)?.map((entries) => packIn(weight, entries, layout)) ?? [undefined],
  );
  return allOf([layout.nodes.filter((node) => !nodes.includes(node)), ...added]);
}

function packIn(weight: number, entries: readonly ItemPods[], { context }: Layout): NewNode[] | undefined {
  if (entries.length === 0) return [];
  const pools = context.filter.pools.filter((pool) => pool.weight === weight);
  const { nodes, left } = chooseFrom(pools, entries, context);
  return left.length === 0 ? nodes : undefined;
}

function allOf(parts: readonly (NewNode[] | undefined)[]): NewNode[] | undefined {
  return parts.every(Boolean) ? parts.flatMap((nodes) => nodes ?? []) : undefined;
}

function contentsOf(nodes: readonly NewNode[]): ItemPods[] {
  return merge(nodes.flatMap(({ contents }) => contents));
}
