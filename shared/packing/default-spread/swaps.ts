// Spreads replicas over nodes and zones at no cost, by moving one into a gap or swapping it for another pod.

import { remember } from '../../model/cache.ts';
import type { Pod } from '../../model/kube.ts';
import type { Resources } from '../../model/resources.ts';
import { subtract } from '../../scheduling/existing-node.ts';
import { admits } from '../choose-nodes.ts';
import type { StepBudget } from '../optimiser/budget.ts';
import { type ItemPods, merge, type NewNode, needsOf, type PodItem } from '../pod-items.ts';
import { extraCost, isPreBound, type Layout, type Slot, zoneOf } from './layout.ts';
import type { Workload } from './workloads.ts';

/** Pricing two nodes takes about as long as comparing this many sizes. */
const PRICING_STEPS = 500;

/** One pod set of an item. */
export interface Replica {
  item: PodItem;
  pods: Pod[];
}

export function swapReplicas(layout: Layout, budget: StepBudget): void {
  const slots = layout.slots.filter(({ node }) => isPreBound(node));
  const gaps = new Map<NewNode, Resources>();
  const gapOf = ({ node }: Slot): Resources =>
    remember(gaps, node, () => subtract(node.options[0].size.room, needsOf(node.contents)));

  const giveTo = (to: Slot, from: Slot, replica: Replica): boolean => {
    const { needs } = replica.item;
    const [gapHere, gapThere] = [gapOf(from), gapOf(to)];
    if (fitsInPlaceOf(needs, {}, gapThere)) return swap(layout, from, to, replica, undefined, budget);
    budget.spend(to.node.contents.length);
    return to.node.contents.some(
      ({ item, podSets: [pods = []] }) =>
        fitsInPlaceOf(needs, item.needs, gapThere) &&
        fitsInPlaceOf(item.needs, needs, gapHere) &&
        swap(layout, from, to, replica, { item, pods }, budget),
    );
  };
  for (const workload of layout.unspread)
    for (const from of [...(layout.slotsOf.get(workload) ?? [])].filter(({ node }) => isPreBound(node))) {
      const lack = layout.lackOf([workload]);
      const replica = lack > 0 && !budget.isUsedUp ? replicaOf(workload, from, layout) : undefined;
      if (!replica) break;
      const elsewhere = slots.filter(({ node }) => zoneOf(node) !== zoneOf(from.node));
      const beside = layout.slotsOf.get(workload)?.size === 1 && !workload.isRunning ? slots : [];
      budget.spend(slots.length);
      for (const to of new Set([...elsewhere, ...beside]))
        if (to !== from && !budget.isUsedUp && replica.item.allowed.has(to.node.pool) && giveTo(to, from, replica))
          break;
    }
}

export function replicaOf(workload: Workload, { node }: Slot, { workloads }: Layout): Replica | undefined {
  for (const { item, podSets } of node.contents) {
    const pods = podSets.find((each) => each.some((pod) => workloads.get(pod) === workload));
    if (pods) return { item, pods };
  }
  return undefined;
}

export function without(contents: readonly ItemPods[], replica: Replica | undefined): ItemPods[] {
  return contents.flatMap((entry) => {
    if (entry.item !== replica?.item) return entry;
    const podSets = entry.podSets.filter((pods) => pods !== replica.pods);
    return podSets.length > 0 ? { item: entry.item, podSets } : [];
  });
}

function fitsInPlaceOf(arriving: Resources, leaving: Resources, gap: Resources): boolean {
  for (const name in arriving) if ((arriving[name] ?? 0) > (leaving[name] ?? 0) + (gap[name] ?? 0)) return false;
  return true;
}

/** Makes the swap if it spreads more than it gathers, and the two nodes cost no more. */
function swap(
  layout: Layout,
  from: Slot,
  to: Slot,
  out: Replica,
  back: Replica | undefined,
  budget: StepBudget,
): boolean {
  // The pods of a heavier pool stay in it.
  if (from.node.pool.weight !== to.node.pool.weight) return false;
  const affected = new Set([...out.pods, ...(back?.pods ?? [])].flatMap((pod) => layout.workloads.get(pod) ?? []));
  const count = (change: 1 | -1): void => {
    const opposite = change === 1 ? -1 : 1;
    layout.count(to, out.pods, change);
    layout.count(from, out.pods, opposite);
    layout.count(from, back?.pods ?? [], change);
    layout.count(to, back?.pods ?? [], opposite);
  };
  const exchanged = (slot: Slot, leaving?: Replica, arriving?: Replica): NewNode | undefined => {
    const rest = { ...slot.node, contents: without(slot.node.contents, leaving) };
    if (arriving && !admits(rest, arriving.item)) return undefined;
    const contents = merge([
      ...rest.contents,
      ...(arriving ? [{ item: arriving.item, podSets: [arriving.pods] }] : []),
    ]);
    const node = contents.length > 0 ? layout.priced(slot, { ...rest, contents }, zoneOf(rest)) : undefined;
    return node && extraCost([node], [slot.node]) <= 0 ? node : undefined;
  };
  const before = layout.lackOf(affected);
  count(1);
  const isBetter = layout.lackOf(affected) < before;
  budget.spend(isBetter ? PRICING_STEPS : PRICING_STEPS / 50);
  const [old, here] = [from.node, isBetter && exchanged(from, out, back)];
  if (here) layout.put(from, here);
  const there = here && exchanged(to, back, out);
  if (there) layout.put(to, there);
  else {
    if (here) layout.put(from, old);
    count(-1);
  }
  return Boolean(there);
}
