// Topology spread, pod affinity and anti-affinity: the rules that depend on where other pods are.

import { remember } from '../model/cache.ts';
import { increase } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { isDeleting } from '../model/pods.ts';
import type { Cluster } from '../snapshot/types.ts';
import type { Misfit } from './misfit.ts';
import type { NodeInfo } from './node-info.ts';
import { podInfoOf } from './pod-info.ts';
import { PodIndex, type PodSelector, SelectorIndex, selects } from './pod-selector.ts';
import { type HostFinder, type Residents, residentsOf } from './residents.ts';
import type { PodTerm, Rules, Spread } from './rules.ts';
import { Domains, isBeyond, SpreadTally, Tally } from './tally.ts';

export type TopologyCheck = (host: NodeInfo) => Misfit | undefined;

interface Watcher {
  tally: Tally;
  selectors: PodSelector[];
}

/** Counts are made when a rule first asks for them, and kept up as pods are added. */
export class Topology {
  /** New nodes are coming, so some host will have none of any spread's pods. */
  expectsEmptyHost = false;
  private readonly hosts: readonly NodeInfo[];
  private readonly hostWith: HostFinder;
  private readonly residents: Residents;
  private readonly added = new Map<Pod, Map<NodeInfo, number>>();
  private readonly addedIndex = new PodIndex<Pod>((pod) => pod);
  private readonly domains = new Map<string, Domains>();
  private readonly spreads = new Map<string, SpreadTally>();
  private readonly matches = new Map<string, Tally>();
  private readonly holders = new Map<string, Tally>();
  private readonly watchers: SelectorIndex<Watcher>;
  private readonly addedRepellers: SelectorIndex<PodTerm>;
  private readonly addedTerms = new Set<string>();
  private readonly talliesByPod = new Map<Pod, Tally[]>();
  private readonly repellersByPod = new Map<Pod, Tally[]>();

  constructor(
    private readonly cluster: Cluster,
    hosts: readonly NodeInfo[],
  ) {
    this.hosts = hosts;
    this.residents = residentsOf(cluster);
    this.watchers = new SelectorIndex(this.residents.namespaceLabels);
    this.addedRepellers = new SelectorIndex(this.residents.namespaceLabels);
    this.hostWith = this.residents.house(hosts);
  }

  selects(selector: PodSelector, pod: Pod): boolean {
    return selects(selector, pod, this.residents.namespaceLabels);
  }

  /** One pod may stand for all its replicas. An amount of -1 takes one back. */
  add(pod: Pod, host: NodeInfo, amount = 1): void {
    for (const term of podInfoOf(pod, this.cluster.cache).required.antiAffinities) {
      this.holdersOf(term).add(host, amount);
      if (this.addedTerms.has(term.id)) continue;
      this.addedTerms.add(term.id);
      this.addedRepellers.add(term.selector, term);
      this.repellersByPod.clear();
    }
    for (const tally of this.talliesOf(pod)) tally.add(host, amount);
    if (!this.added.has(pod)) this.addedIndex.add(pod);
    const hosts = remember(this.added, pod, () => new Map());
    increase(hosts, host, amount);
  }

  /** The check follows later additions. */
  checkFor(pod: Pod, rules: Rules): TopologyCheck {
    const checks = [
      ...rules.spreads.map((spread) => this.spreadCheck(pod, spread)),
      ...rules.affinities.map((terms) => this.affinityCheck(pod, terms)),
      ...rules.antiAffinities.map((term): TopologyCheck => {
        const tally = this.matchesOf(term.key, [term.selector]);
        return (host) => (mayMeet(tally, host) ? { kind: 'anti-affinity', key: term.key } : undefined);
      }),
    ];
    return (host) => {
      for (const check of checks) {
        const misfit = check(host);
        if (misfit) return misfit;
      }
      for (const tally of this.repellersOf(pod)) if (mayMeet(tally, host)) return { kind: 'repelled', key: tally.key };
      return undefined;
    };
  }

  /** Where the pods are whose anti-affinity selects this one. */
  repellersOf(pod: Pod): Tally[] {
    return remember(this.repellersByPod, pod, () =>
      [...this.residents.repellers.selecting(pod), ...this.addedRepellers.selecting(pod)].map((term) =>
        this.holdersOf(term),
      ),
    );
  }

  spreadOf(spread: Spread): SpreadTally {
    return remember(this.spreads, spread.id, () => {
      const domains = remember(this.domains, spread.scope.id, () => new Domains(spread.scope, this.hosts));
      const tally = new SpreadTally(domains);
      // kube-scheduler counts nothing for an empty selector, and never a pod that is terminating.
      if (spread.selector.labels?.matchExpressions?.length) this.watch(tally, [spread.selector], false);
      return tally;
    });
  }

  /** Whether these terms hold only because the pod would be the first of its kind. */
  isFirstOfKind(pod: Pod, terms: readonly PodTerm[]): boolean {
    const selectors = terms.map((term) => term.selector);
    return terms.every((term) => this.matchesOf(term.key, selectors).total === 0 && this.selects(term.selector, pod));
  }

  /** Gives up the domains that were expected but that no pod could open. Says whether there were any. */
  dropExpectedDomains(): boolean {
    let dropped = false;
    for (const tally of this.spreads.values())
      for (const domain of tally.expected) if (!tally.counts.has(domain)) dropped = tally.expected.delete(domain);
    return dropped;
  }

  private spreadCheck(pod: Pod, spread: Spread): TopologyCheck {
    const { key, maxSkew, minDomains } = spread;
    const tally = this.spreadOf(spread);
    const self = this.selects(spread.selector, pod) ? 1 : 0;
    const misfit: Misfit = { kind: 'spread', key, maxSkew };
    return (host) => {
      if (isBeyond(host, key)) return undefined;
      if (host.labels[key] === undefined) return { kind: 'topology-label', key };
      const count = tally.at(host) + self;
      if (count <= maxSkew) return undefined;
      const least = key === LABEL.hostname && this.expectsEmptyHost ? 0 : tally.least(minDomains);
      return count - least > maxSkew ? misfit : undefined;
    };
  }

  private affinityCheck(pod: Pod, terms: readonly PodTerm[]): TopologyCheck {
    const selectors = terms.map((term) => term.selector);
    const tallies = terms.map((term) => this.matchesOf(term.key, selectors));
    const matchesItself = selectors.every((selector) => this.selects(selector, pod));
    return (host) => {
      const unlabelled = tallies.find(({ key }) => host.labels[key] === undefined);
      if (unlabelled) return { kind: 'topology-label', key: unlabelled.key };
      const lonely = tallies.find((tally) => !isBeyond(host, tally.key) && tally.at(host) === 0);
      if (!lonely || (matchesItself && tallies.every((tally) => tally.total === 0))) return undefined;
      return { kind: 'affinity', key: lonely.key };
    };
  }

  private matchesOf(key: string, selectors: PodSelector[]): Tally {
    return remember(this.matches, `${key} ${selectors.map((selector) => selector.id).join()}`, () => {
      const tally = new Tally(key);
      this.watch(tally, selectors, true);
      return tally;
    });
  }

  private holdersOf(term: PodTerm): Tally {
    return remember(this.holders, term.id, () => {
      const tally = new Tally(term.key);
      for (const { list } of this.residents.holding(term)) {
        const host = this.hostWith(list);
        if (host) tally.add(host, 1);
      }
      return tally;
    });
  }

  private watch(tally: Tally, selectors: PodSelector[], countsTerminating: boolean): void {
    const [first] = selectors;
    if (!first) return;
    const isSelected = (pod: Pod): boolean => selectors.every((selector) => this.selects(selector, pod));
    for (const { pod, list } of this.residents.candidates(first)) {
      const host = this.hostWith(list);
      if (host && (countsTerminating || !isDeleting(pod)) && isSelected(pod)) tally.add(host, 1);
    }
    for (const pod of this.addedIndex.candidates(first)) {
      if (!isSelected(pod)) continue;
      for (const [host, count] of this.added.get(pod) ?? []) tally.add(host, count);
      this.talliesByPod.get(pod)?.push(tally);
    }
    this.watchers.add(first, { tally, selectors });
  }

  private talliesOf(pod: Pod): Tally[] {
    return remember(this.talliesByPod, pod, () =>
      this.watchers
        .selecting(pod)
        .filter(({ selectors }) => selectors.every((selector) => this.selects(selector, pod)))
        .map(({ tally }) => tally),
    );
  }
}

/** A host whose domain is not yet known could turn out to be in any. */
function mayMeet(tally: Tally, host: NodeInfo): boolean {
  if (host.labels[tally.key] === undefined) return tally.total > 0 && host.mayGain?.(tally.key) === true;
  return tally.at(host) + tally.undecided > 0;
}
