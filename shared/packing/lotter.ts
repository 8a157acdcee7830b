import { remember } from '../model/cache.ts';
import { increase } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { namespaceOf } from '../model/pods.ts';
import { type Resources, sumResources } from '../model/resources.ts';
import { isWide } from '../scheduling/binding.ts';
import type { PodTerm } from '../scheduling/rules.ts';
import type { Topology, TopologyCheck } from '../scheduling/topology.ts';
import type { Allowance } from './allowance.ts';
import type { Cohort } from './board.ts';
import { Foresight } from './foresight.ts';
import { type Group, requiredStage, type Stage, VOLUME_SLOTS } from './groups.ts';
import { mayJoinHost } from './host-rules.ts';
import type { Lot } from './lots.ts';
import { type Market, narrow } from './market.ts';
import { type Site, SiteFinder } from './sites.ts';

interface Option {
  site: Site;
  lot: Lot;
}

/** Sorts pods that need new nodes into lots, for one round of buying. */
export class Lotter {
  private readonly lots: Lot[] = [];
  private readonly market: Market;
  private readonly topology: Topology;
  private readonly allowance: Allowance;
  private readonly finder: SiteFinder;
  private readonly options = new Map<Stage, Option[]>();
  private readonly extensions = new Map<Stage, Map<Lot, Lot | false>>();
  private readonly opened = new Set<string>();
  private readonly waiting = new Map<Group, number>();
  private foresight?: Foresight;

  constructor(groups: readonly Group[], market: Market, topology: Topology, allowance: Allowance) {
    this.market = market;
    this.topology = topology;
    this.allowance = allowance;
    this.finder = new SiteFinder(groups, market, topology, allowance);
  }

  get filled(): Lot[] {
    return this.lots.filter((lot) => lot.units.length > 0);
  }

  /** Learns who is waiting, and puts those that compete for domains in order: by priority, then fewest sites first. */
  lineUp(cohorts: readonly Cohort[]): Cohort[] {
    for (const { stage, pods } of cohorts) increase(this.waiting, stage.group, pods.length);
    const foresight = new Foresight(this.waiting, this.market, this.topology, ({ stages }) =>
      stages.slice(-1).flatMap((stage) => this.optionsOf(stage).map(({ site }) => site.host)),
    );
    this.foresight = foresight;
    const linked = cohorts
      .filter(({ stage }) => foresight.isLinked(stage.group))
      .map((cohort) => ({
        cohort,
        priority: cohort.stage.group.profile.priority,
        sites: foresight.openSites(cohort.stage.group).length,
      }))
      .sort((a, b) => b.priority - a.priority || a.sites - b.sites);
    return cohorts.map((cohort) => (foresight.isLinked(cohort.stage.group) && linked.shift()?.cohort) || cohort);
  }

  /** One of the group's pods has found a place, in a lot or elsewhere. */
  countPlaced(group: Group): void {
    increase(this.waiting, group, -1);
  }

  /** kube-scheduler counts only domains that have a node. Counting those that could have one spreads from the start. */
  expectDomains(stage: Stage): void {
    for (const spread of stage.rules.spreads.filter(isWide)) {
      // A preference for one zone must not hide the others from a required spread.
      const isRequired = stage.group.profile.required.spreads.includes(spread);
      for (const { site } of this.optionsOf(isRequired ? requiredStage(stage) : stage)) {
        const domain = site.host.labels[spread.key];
        if (domain !== undefined) this.topology.spreadOf(spread).expected.add(domain);
      }
    }
  }

  /** Whether a node of its own could be bought for one such pod. */
  couldLaunch(stage: Stage, check: TopologyCheck): boolean {
    return this.unmetHostAffinities(stage).length === 0 && this.bestOption(stage, check) !== undefined;
  }

  /** Puts a pod in a lot, if the rules allow it anywhere. */
  add(pod: Pod, stage: Stage, check: TopologyCheck): Lot | undefined {
    const affinities = this.unmetHostAffinities(stage);
    if (affinities.length > 0) return this.join(pod, stage, affinities, check);
    const option = this.bestOption(stage, check);
    if (!option) return undefined;
    if (option.lot.units.length === 0) for (const pin of option.site.pins) this.opened.add(pin);
    option.lot.units.push([pod]);
    return option.lot;
  }

  private optionsOf(stage: Stage): Option[] {
    return remember(this.options, stage, () =>
      this.finder.sitesOf(stage).map((site) => {
        const { access, host, pins } = site;
        const lot = {
          members: [stage],
          units: [],
          needs: stage.group.needs,
          access,
          site: host,
          isPinned: pins.length > 0,
        };
        this.lots.push(lot);
        return { site, lot };
      }),
    );
  }

  private bestOption(stage: Stage, check: TopologyCheck): Option | undefined {
    let best: { option: Option; worth: number } | undefined;
    for (const option of this.optionsOf(stage)) {
      if (check(option.site.host)) continue;
      const worth = this.foresight?.worth(stage.group, option.site.host) ?? 0;
      if (!best || (best.worth - worth || this.compare(option, best.option)) < 0) best = { option, worth };
    }
    return best?.option;
  }

  /** A domain in which nodes are being bought anyway may have room to spare. */
  private compare(a: Option, b: Option): number {
    const isOpen = ({ site }: Option): number => Number(site.pins.every((pin) => this.opened.has(pin)));
    return (
      b.site.weight - a.site.weight ||
      isOpen(b) - isOpen(a) ||
      a.site.cost - b.site.cost ||
      a.lot.units.length - b.lot.units.length
    );
  }

  private unmetHostAffinities({ group, rules }: Stage): PodTerm[][] {
    return rules.affinities.filter(
      (terms) =>
        !terms.every(isWide) &&
        this.market.companionDaemons(terms).length === 0 &&
        !this.topology.isFirstOfKind(group.pod, terms),
    );
  }

  /** Moves a unit that has the pod it needs, the smallest such, to a lot whose units have this pod too. */
  private join(pod: Pod, stage: Stage, affinities: PodTerm[][], check: TopologyCheck): Lot | undefined {
    const known = remember(this.extensions, stage, () => new Map());
    let best: { from: Lot; to: Lot } | undefined;
    for (const from of this.filled) {
      if (best && from.members.length >= best.from.members.length) continue;
      const to = remember(known, from, () => this.extend(from, stage, affinities));
      if (to && !check(to.site)) best = { from, to };
    }
    best?.to.units.push([...(best.from.units.pop() ?? []), pod]);
    return best?.to;
  }

  private extend(lot: Lot, stage: Stage, affinities: PodTerm[][]): Lot | false {
    const meets = (terms: PodTerm[]): boolean =>
      lot.members.some(({ group }) => terms.every((term) => this.market.selects(term.selector, group.pod)));
    const members = [...lot.members, stage];
    if (!affinities.every(meets) || !mayJoinHost([stage], lot.members, this.market)) return false;
    const own = this.market.accessOf(stage);
    const common = narrow(lot.access, (shelf, subset) => {
      const allowed = own.get(shelf);
      return allowed && shelf.common(subset, allowed);
    });
    const needs = sumResources([lot.needs, addedNeeds(stage.group, lot)]);
    const access = this.market.variedEnough(common, needs, this.allowance);
    if (!this.market.cheapest(access, needs, this.allowance)) return false;
    const extended = { ...lot, members, units: [], needs, access };
    this.lots.push(extended);
    return extended;
  }
}

/** A volume that a pod of the lot has already takes no second attachment. */
function addedNeeds({ needs, sharedClaims, pod }: Group, { members }: Lot): Resources {
  const neighbours = members.filter(({ group }) => namespaceOf(group.pod) === namespaceOf(pod));
  const attached = sharedClaims.filter((name) => neighbours.some(({ group }) => group.sharedClaims.includes(name)));
  return attached.length > 0 ? { ...needs, [VOLUME_SLOTS]: (needs[VOLUME_SLOTS] ?? 0) - attached.length } : needs;
}
