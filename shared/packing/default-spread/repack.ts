// The ways to buy other nodes for workloads that the chosen ones cannot spread.

import { remember } from '../../model/cache.ts';
import { groupBy } from '../../model/collections.ts';
import { chooseByWeight, fillGaps } from '../choose-nodes.ts';
import { type ItemPods, merge, type NewNode, type PodItem } from '../pod-items.ts';
import { type Host, isPreBound, type PlannedNodes, zoneOf } from './planned-nodes.ts';
import { replicaOf, without } from './swaps.ts';
import { heavierPoolsOf } from './weights.ts';
import type { Workload } from './workloads.ts';

/** Up to this many nodes are packed again from scratch. */
const MOST_REPACKED = 8;

/** Gives all the nodes of the new plan, or none if a pod would be left out. It may change `plan` and the limits. */
export type Repack = (plan: PlannedNodes, wanted: readonly Workload[]) => NewNode[] | undefined;

/** Divides the pods of nodes of one weight into parts that are packed by themselves. */
type Split = (nodes: readonly NewNode[]) => ItemPods[][] | undefined;

/** Packs each half of every workload by itself. */
export const inHalves: Repack = (plan, wanted) =>
  repackAround(plan, wanted, (nodes) => {
    if (!nodes.every(isPreBound)) return undefined;
    const halves: [ItemPods[], ItemPods[]] = [[], []];
    const turns = new Map<Workload | PodItem, number>();
    for (const { item, podSets } of contentsOf(nodes).sort(mostCpuFirst)) {
      const sides = groupBy(podSets, (pods) => {
        const owner = pods.map((pod) => plan.workloads.get(pod)).find(Boolean) ?? item;
        const turn = remember(turns, owner, () => turns.size);
        turns.set(owner, turn + 1);
        return turn % 2;
      });
      for (const [side, own] of sides) halves[side]?.push({ item, podSets: own });
    }
    return halves;
  });

/** Packs the pods together, with no node allowed all the replicas of a workload that is spread or wanted. */
export const withCaps: Repack = (plan, wanted) =>
  repackAround(plan, wanted, (nodes) => {
    const isCapped = (workload?: Workload): boolean =>
      workload !== undefined && (wanted.includes(workload) || plan.riskOf([workload]) === 0);
    const entries = contentsOf(nodes).flatMap(({ item, podSets }) =>
      [...groupBy(podSets, ([pod]) => pod && plan.workloads.get(pod))].map(([workload, own]) => ({
        item: { ...item, maxPerNode: isCapped(workload) ? Math.max(1, own.length - 1) : undefined },
        podSets: own,
      })),
    );
    return [entries];
  });

/** Takes one replica of each workload to further nodes, and shrinks the nodes that they leave. Nothing else moves. */
export const withOneMoved: Repack = (plan, wanted) => {
  const moved = new Map<number, ItemPods[]>();
  const taken = new Set<Workload | undefined>();
  for (const workload of wanted) {
    const [host] = [...(plan.hostsOf.get(workload) ?? [])]
      .filter(({ node }) => isPreBound(node))
      .sort((a, b) => (b.replicas.get(workload) ?? 0) - (a.replicas.get(workload) ?? 0));
    const replica = host && !taken.has(workload) && replicaOf(workload, host, plan);
    if (!host || !replica) continue;
    const contents = without(host.node.contents, replica);
    const node = contents.length > 0 && plan.priced(host, { ...host.node, contents }, zoneOf(host.node));
    if (!node) continue;
    plan.put(host, node);
    for (const pod of replica.pods) taken.add(plan.workloads.get(pod));
    remember(moved, node.pool.weight, () => []).push({ item: replica.item, podSets: [replica.pods] });
  }
  const added = [...moved].map(([weight, entries]) => packIn(weight, merge(entries), plan));
  return allOf([plan.nodes, ...added]);
};

/**
 * Takes one replica of each workload out of the pools that overflow, fills the gaps from the nodes that they overflow
 * into, and packs those nodes again.
 */
export const withOverflowExchanged: Repack = (plan, wanted) => {
  const isHeavy = ({ node }: Host): boolean => plan.overflowing.has(node.pool.name) && isPreBound(node);
  const light = plan.hosts
    .filter((host) => !isHeavy(host) && isPreBound(host.node) && heavierPoolsOf(host.node).length > 0)
    .sort((a, b) => a.node.options[0].cost - b.node.options[0].cost)
    .slice(0, MOST_REPACKED);
  const staying: ItemPods[] = [];
  const taken = new Set<Workload | undefined>();
  const takeOne = (workload: Workload, host: Host): void => {
    const replica = !taken.has(workload) && replicaOf(workload, host, plan);
    if (!replica) return;
    host.node = { ...host.node, contents: without(host.node.contents, replica) };
    for (const pod of replica.pods) taken.add(plan.workloads.get(pod));
    staying.push({ item: replica.item, podSets: [replica.pods] });
  };
  for (const workload of wanted) {
    const hosts = [...(plan.hostsOf.get(workload) ?? [])];
    if (hosts[0] && hosts.every(isHeavy)) takeOne(workload, hosts[0]);
  }
  if (staying.length === 0 || light.length === 0) return undefined;
  // Filling the gaps must not take all of another workload.
  for (const host of light) for (const workload of host.replicas.keys()) takeOne(workload, host);
  const heavy = plan.hosts.filter(isHeavy).map(({ node }) => ({ ...node }));
  const left = fillGaps(heavy, contentsOf(light.map(({ node }) => node)).sort(mostCpuFirst));
  if (heavy.some(({ contents }) => contents.length === 0)) return undefined;
  for (const { node } of light) plan.context.limits.refund(node.options);
  const others = plan.hosts.filter((host) => !isHeavy(host) && !light.includes(host)).map(({ node }) => node);
  return allOf([heavy, others, packIn(Infinity, merge([...staying, ...left]), plan)]);
};

/** Chooses the nodes of these pools again. */
export function repackPools(plan: PlannedNodes, poolNames: readonly string[]): NewNode[] | undefined {
  const nodes = plan.nodes.filter(({ pool }) => poolNames.includes(pool.name));
  return repack(plan, nodes, (alike) => [contentsOf(alike)]);
}

/** Packs the workloads' nodes again, and with them the others if all are few. Pods start in pools of their weight. */
function repackAround(plan: PlannedNodes, wanted: readonly Workload[], partsOf: Split): NewNode[] | undefined {
  const own = new Set(wanted.flatMap((workload) => [...(plan.hostsOf.get(workload) ?? [])].map(({ node }) => node)));
  const weights = new Set([...own].map(({ pool }) => pool.weight));
  const peers = plan.nodes.filter(({ pool }) => weights.has(pool.weight));
  const nodes = peers.length <= MOST_REPACKED ? peers : [...own];
  return nodes.length > MOST_REPACKED ? undefined : repack(plan, nodes, partsOf);
}

function repack(plan: PlannedNodes, nodes: readonly NewNode[], partsOf: Split): NewNode[] | undefined {
  for (const { options } of nodes) plan.context.limits.refund(options);
  const added = [...groupBy(nodes, ({ pool }) => pool.weight)].flatMap(
    ([weight, alike]) => partsOf(alike)?.map((entries) => packIn(weight, entries, plan)) ?? [undefined],
  );
  return allOf([plan.nodes.filter((node) => !nodes.includes(node)), ...added]);
}

function packIn(weight: number, entries: ItemPods[], { context }: PlannedNodes): NewNode[] | undefined {
  const { nodes, left } = chooseByWeight(entries, context, weight);
  return left.length === 0 ? nodes : undefined;
}

function allOf(parts: readonly (NewNode[] | undefined)[]): NewNode[] | undefined {
  return parts.every(Boolean) ? parts.flatMap((nodes) => nodes ?? []) : undefined;
}

function contentsOf(nodes: readonly NewNode[]): ItemPods[] {
  return merge(nodes.flatMap(({ contents }) => contents));
}

function mostCpuFirst(a: ItemPods, b: ItemPods): number {
  return (b.item.needs.cpu ?? 0) - (a.item.needs.cpu ?? 0);
}
