// Rules wider than a host are settled before any node is chosen, by pinning each pod to a domain.

import { isWide } from '../scheduling/binding.ts';
import type { NodeInfo } from '../scheduling/node-info.ts';
import { labelClause } from '../scheduling/node-rules.ts';
import { SelectorIndex } from '../scheduling/pod-selector.ts';
import { podTermsOf } from '../scheduling/rules.ts';
import type { Topology } from '../scheduling/topology.ts';
import type { Allowance } from './allowance.ts';
import type { Group, Stage } from './groups.ts';
import { type Access, type Market, narrow } from './market.ts';
import type { Choice, Shelf, Subset } from './shelf.ts';

/** One value for each topology key that matters to a pod, where a node can be bought for it. */
export interface Site {
  /** As "key=value". */
  pins: string[];
  access: Access;
  host: NodeInfo;
  weight: number;
  cost: number;
}

export class SiteFinder {
  private readonly market: Market;
  private readonly topology: Topology;
  private readonly allowance: Allowance;
  /** The keys on which other pods' rules need to know where a pod is. */
  private readonly interest: SelectorIndex<string[]>;

  constructor(groups: readonly Group[], market: Market, topology: Topology, allowance: Allowance) {
    this.market = market;
    this.topology = topology;
    this.allowance = allowance;
    this.interest = new SelectorIndex(market.namespaceLabels);
    const stages = groups.flatMap((group) => group.stages[0] ?? []);
    const seen = new Set<string>();
    for (const term of stages.flatMap((stage) => podTermsOf(stage.rules).filter(isWide))) {
      if (!seen.has(term.id)) this.interest.add(term.selector, [term.key]);
      seen.add(term.id);
    }
    // A pod that joins another's host takes that one's domains.
    for (const stage of stages)
      for (const term of stage.rules.affinities.flat())
        if (!isWide(term)) this.interest.add(term.selector, this.keysOf(stage));
  }

  /** A pod that no such rule touches has one site, with no pins. */
  sitesOf(stage: Stage): Site[] {
    const keys = this.keysOf(stage);
    const access = this.market.accessOf(stage);
    const tuples = [...access].flatMap(([shelf, subset]) => valuesIn(shelf, subset, keys));
    const distinct = new Map(tuples.map((values) => [JSON.stringify(values), values]));
    return [...distinct.keys()].sort().flatMap((text) => {
      const values = distinct.get(text) ?? [];
      const clauses = keys.map((key, index) => labelClause(key, values[index]));
      const matching = narrow(access, (shelf, subset) => shelf.matching(subset, clauses));
      const pinned = this.market.variedEnough(matching, stage.group.needs, this.allowance);
      const pick = this.market.cheapest(pinned, stage.group.needs, this.allowance);
      if (!pick) return [];
      return {
        pins: keys.map((key, index) => `${key}=${values[index]}`),
        access: pinned,
        host: siteHost(pick.shelf, pick.choice),
        weight: this.market.weightOf(pick.shelf),
        cost: pick.choice.cost,
      };
    });
  }

  private keysOf({ group, rules }: Stage): string[] {
    const own = [...podTermsOf(rules), ...this.topology.repellersOf(group.pod)].filter(isWide).map(({ key }) => key);
    return [...new Set([...own, ...this.interest.selecting(group.pod).flat()])].sort();
  }
}

export function siteHost(shelf: Shelf, choice: Choice): NodeInfo {
  return shelf.cache.get(siteHost, choice, () => ({ isSite: true, ...shelf.nodeInfoOf(choice) }));
}

function valuesIn(shelf: Shelf, subset: Subset, keys: readonly string[]): (string | undefined)[][] {
  if (keys.length === 0) return [[]];
  return shelf.cache.getByText(valuesIn, subset, keys.join(), () => {
    const tuples = subset.choices.map((choice) => keys.map((key) => shelf.labelOf(choice, key)));
    return [...new Map(tuples.map((values) => [JSON.stringify(values), values])).values()];
  });
}
