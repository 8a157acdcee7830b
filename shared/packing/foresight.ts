// A pod's domain decides where others may go, so the choice looks ahead to the pods that are still waiting.

import { remember } from '../model/cache.ts';
import { isWide } from '../scheduling/binding.ts';
import type { NodeInfo } from '../scheduling/node-info.ts';
import { SelectorIndex } from '../scheduling/pod-selector.ts';
import type { PodTerm } from '../scheduling/rules.ts';
import type { Topology, TopologyCheck } from '../scheduling/topology.ts';
import type { Group } from './groups.ts';
import type { Market } from './market.ts';

/** Another group, and the topology key of the required rule between the two. */
interface Link {
  group: Group;
  key: string;
}

export class Foresight {
  private readonly topology: Topology;
  private readonly sitesOf: (group: Group) => NodeInfo[];
  private readonly followers = new Map<Group, Link[]>();
  private readonly rivals = new Map<Group, Link[]>();
  private readonly checks = new Map<Group, { affinity: TopologyCheck; antiAffinity: TopologyCheck }>();
  private readonly waiting: ReadonlyMap<Group, number>;

  /** `waiting` counts the pods that have no place, and is kept up by the caller. */
  constructor(
    waiting: ReadonlyMap<Group, number>,
    market: Market,
    topology: Topology,
    sitesOf: (group: Group) => NodeInfo[],
  ) {
    this.waiting = waiting;
    this.topology = topology;
    this.sitesOf = sitesOf;
    const attracted = new SelectorIndex<Link>(market.namespaceLabels);
    const repelled = new SelectorIndex<Link>(market.namespaceLabels);
    for (const group of waiting.keys()) {
      const { affinities, antiAffinities } = group.profile.required;
      for (const { selector, key } of affinities.flat().filter(isWide)) attracted.add(selector, { group, key });
      for (const { selector, key } of antiAffinities.filter(isWide)) repelled.add(selector, { group, key });
    }
    for (const group of waiting.keys()) {
      const isOther = (link: Link): boolean => link.group !== group;
      this.followers.set(group, attracted.selecting(group.pod).filter(isOther));
      for (const link of repelled.selecting(group.pod).filter(isOther)) {
        remember(this.rivals, group, () => []).push(link);
        remember(this.rivals, link.group, () => []).push({ group, key: link.key });
      }
    }
  }

  isLinked(group: Group): boolean {
    return this.rivals.has(group) || Boolean(this.followers.get(group)?.length) || this.follows(group);
  }

  /** The sites from which no anti-affinity keeps the group. */
  openSites(group: Group): NodeInfo[] {
    const { antiAffinity } = this.checksOf(group);
    return this.sitesOf(group).filter((site) => !antiAffinity(site));
  }

  /** How many waiting groups one of this group's pods would let in at the site, less those that it would shut out. */
  worth(group: Group, site: NodeInfo, seen = new Set([group])): number {
    let worth = 0;
    for (const link of this.rivals.get(group) ?? []) if (this.shutsOut(link, site)) worth--;
    for (const link of this.followers.get(group) ?? []) {
      const [opened] = seen.has(link.group) ? [] : this.sitesOpened(link, site);
      if (opened) worth += Math.max(0, 1 + this.worth(link.group, opened, seen.add(link.group)));
    }
    return worth;
  }

  private follows({ profile }: Group): boolean {
    return profile.required.affinities.flat().some(isWide);
  }

  private shutsOut({ group, key }: Link, site: NodeInfo): boolean {
    const waiting = this.waiting.get(group) ?? 0;
    if (waiting === 0 || site.labels[key] === undefined) return false;
    const domains = new Set(this.openSites(group).map(({ labels }) => labels[key]));
    const needed = this.keepsApart(group, key) ? waiting : 1;
    return domains.delete(site.labels[key]) && domains.size < needed;
  }

  /** A follower that has somewhere to go gains nothing from a second domain, unless its replicas must part. */
  private sitesOpened({ group, key }: Link, site: NodeInfo): NodeInfo[] {
    if (!this.waiting.get(group)) return [];
    const { affinity } = this.checksOf(group);
    const isFirst = group.profile.required.affinities.some((terms) => this.topology.isFirstOfKind(group.pod, terms));
    const open = this.openSites(group);
    const unmet = open.filter((each) => isFirst || affinity(each));
    if (unmet.length < open.length && !this.keepsApart(group, key)) return [];
    return unmet.filter(({ labels }) => labels[key] === site.labels[key]);
  }

  private keepsApart({ pod, profile: { required } }: Group, key: string): boolean {
    const isOwn = (term: PodTerm): boolean => term.key === key && this.topology.selects(term.selector, pod);
    return required.antiAffinities.some(isOwn) || required.spreads.some(isOwn);
  }

  private checksOf(group: Group): { affinity: TopologyCheck; antiAffinity: TopologyCheck } {
    const rules = { ...group.profile.required, spreads: [] };
    return remember(this.checks, group, () => ({
      affinity: this.topology.checkFor(group.pod, rules),
      antiAffinity: this.topology.checkFor(group.pod, { ...rules, affinities: [] }),
    }));
  }
}
