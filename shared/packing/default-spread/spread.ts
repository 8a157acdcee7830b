// Puts each workload's replicas on two nodes and in two zones, as far as the allowance goes. It starts from the
// cheapest nodes, uses zones.ts and swaps.ts, which cost little or nothing, and turns to repack.ts only for what is left.

import { sumOf } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import { spreadAllowanceOf } from '../../model/pool-settings.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import type { LaunchContext } from '../launch-offerings.ts';
import { listOfferings } from '../launches.ts';
import { StepBudget } from '../optimiser/budget.ts';
import type { NewNode } from '../pod-items.ts';
import { podsOf } from '../pod-items.ts';
import { isSpot } from '../pool-offerings.ts';
import type { TrialPlan } from '../trial-plan.ts';
import { verify } from '../verify.ts';
import { extraCost, Layout, listPriceOf } from './layout.ts';
import { inHalves, withCaps, withOneMoved } from './repack.ts';
import { swapReplicas } from './swaps.ts';
import { type Workload, workloadsToSpread } from './workloads.ts';
import { changeZones, withZones } from './zones.ts';

const MAX_ROUNDS = 4;
/** With more items than this, packing again takes long, and a few further nodes cost little. */
const MANY_ITEMS = 100;
const SWAP_STEPS = 500_000;
/** Of the first packing's effort, for each further one. */
const REPACK_EFFORT = 0.25;

/** The plan's new nodes, changed to spread their workloads. The limits are left charged for those that it returns. */
export function spreadByDefault(plan: TrialPlan, context: LaunchContext): NewNode[] {
  const { newNodes: cheapest, input, placed, limits } = plan;
  const workloads = workloadsToSpread(plan);
  if (workloads.size === 0) return cheapest;
  const restoreLimits = limits.checkpoint();
  const forRepacking = { ...context, effort: context.effort * REPACK_EFFORT, planned: cheapest };
  const best = new SpreadSearch(cheapest, workloads, forRepacking, input.snapshot).run();
  const breaksRules = (nodes: readonly NewNode[]): boolean =>
    nodes.some((node, at) => node !== cheapest[at]) &&
    [...verify(input.snapshot, placed, nodes).unbindable.keys()].some((pod) => !plan.unbindable.has(pod));
  if (!best || breaksRules(best.layout.nodes)) {
    restoreLimits();
    return cheapest;
  }
  if (best.extra > 0) context.applied.add('spread');
  return best.nodes;
}

/** A layout that is within the allowance. */
interface Affordable {
  layout: Layout;
  /** Its nodes, with the zones that they are kept to. */
  nodes: NewNode[];
  lack: number;
  /** In dollars an hour, over the cheapest nodes. */
  extra: number;
  /** Charges the limits for it. */
  restoreLimits: () => void;
}

class SpreadSearch {
  private readonly cheapestPrice: number;
  private readonly allowance: number;

  constructor(
    private readonly cheapest: readonly NewNode[],
    private readonly workloads: ReadonlyMap<Pod, Workload>,
    private readonly context: LaunchContext,
    private readonly snapshot: Snapshot,
  ) {
    this.cheapestPrice = this.priceOf(cheapest);
    const withReplicas = cheapest.filter(({ contents }) => podsOf(contents).some((pod) => workloads.has(pod)));
    const pools = new Set(withReplicas.map(({ pool }) => pool.name));
    const running = snapshot.machines.filter(({ poolName = '', phase }) => pools.has(poolName) && phase !== 'leaving');
    const added = cheapest.filter(({ pool }) => pools.has(pool.name));
    this.allowance = spreadAllowanceOf(sumOf(running, ({ pricePerHour }) => pricePerHour) + listPriceOf(added));
  }

  run(): Affordable | undefined {
    const { limits } = this.context;
    const restoreLimits = limits.checkpoint();
    let best = this.arranged(this.cheapest);
    if (!best) restoreLimits();
    best ??= this.affordable(this.layoutOf(this.cheapest));
    for (let round = 0; best && round < MAX_ROUNDS; round++) {
      const better = this.improved(best);
      (better ?? best).restoreLimits();
      if (!better) break;
      best = better;
    }
    return best;
  }

  /** Buys a spread for all the workloads that lack one or, failing that, for the smaller half of them, and so on. */
  private improved(from: Affordable): Affordable | undefined {
    const isLarge =
      new Set(this.cheapest.flatMap(({ contents }) => contents.map(({ item }) => item))).size > MANY_ITEMS;
    let ways = isLarge ? [withOneMoved, inHalves] : [inHalves, withCaps, withOneMoved];
    for (let wanted = from.layout.unspread; wanted.length > 0; wanted = wanted.slice(0, wanted.length >> 1)) {
      let best: Affordable | undefined;
      for (const repack of ways) {
        from.restoreLimits();
        const nodes = repack(this.layoutOf(from.layout.nodes), wanted);
        const found = nodes && extraCost(nodes, this.cheapest) <= this.allowance ? this.arranged(nodes) : undefined;
        if (!found || found.lack >= from.lack) continue;
        if (!best || (found.lack - best.lack || found.extra - best.extra) < 0) best = found;
        if (isLarge || (best.lack === 0 && best.extra <= 0)) break;
      }
      if (best) return best;
      // Halves spread every workload, so they are no way to buy less.
      ways = ways.filter((way) => way !== inHalves);
    }
    return undefined;
  }

  /** What is free comes first, so that the allowance is spent only on what needs it. */
  private arranged(nodes: readonly NewNode[]): Affordable | undefined {
    const layout = this.layoutOf(nodes);
    const steps = new StepBudget(SWAP_STEPS);
    for (const mayPay of [false, true]) {
      changeZones(layout, mayPay ? this.allowance - extraCost(layout.nodes, this.cheapest) : 0);
      swapReplicas(layout, steps);
    }
    return this.affordable(layout);
  }

  private affordable(layout: Layout): Affordable | undefined {
    const nodes = withZones(layout);
    const extra = Math.round((this.priceOf(nodes) - this.cheapestPrice) * 1e9) / 1e9;
    const restoreLimits = this.context.limits.checkpoint();
    return extra <= this.allowance ? { layout, nodes, lack: layout.lackOf(), extra, restoreLimits } : undefined;
  }

  /** A Spot node's likeliest offering depends on its alternatives and on the other nodes, so only its launch tells. */
  private priceOf(nodes: readonly NewNode[]): number {
    if (!nodes.some(({ options }) => isSpot(options[0]))) return listPriceOf(nodes);
    const restoreLimits = this.context.limits.checkpoint();
    const { listed } = listOfferings(nodes, { ...this.context, applied: new Set() }, this.snapshot.machines);
    restoreLimits();
    return listPriceOf(listed);
  }

  private layoutOf(nodes: readonly NewNode[]): Layout {
    return new Layout(nodes, this.workloads, this.context);
  }
}
