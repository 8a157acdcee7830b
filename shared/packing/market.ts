import type { Cache } from '../model/cache.ts';
import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import type { Resources } from '../model/resources.ts';
import { isWide } from '../scheduling/binding.ts';
import { type Daemon, daemonsOf } from '../scheduling/daemons.ts';
import { type Clause, untoleratedTaint } from '../scheduling/node-rules.ts';
import { podInfoOf } from '../scheduling/pod-info.ts';
import { type NamespaceLabels, type PodSelector, selects } from '../scheduling/pod-selector.ts';
import { clashingPort } from '../scheduling/ports.ts';
import { residentsOf } from '../scheduling/residents.ts';
import type { PodTerm } from '../scheduling/rules.ts';
import { isStatic } from '../snapshot/pools.ts';
import type { Pool, Snapshot } from '../snapshot/types.ts';
import type { Allowance } from './allowance.ts';
import { customLabelSets } from './custom-labels.ts';
import type { Group, Stage } from './groups.ts';
import { canMeetMinValues } from './min-values.ts';
import { type Choice, roomTest, type Shelf, type Subset, shelfOf } from './shelf.ts';

/** The choices that some pods may use, size aside. Heaviest pool first; no subset is empty. */
export type Access = ReadonlyMap<Shelf, Subset>;

export interface Pick {
  shelf: Shelf;
  choice: Choice;
}

const UNIVERSAL_RESOURCES = ['cpu', 'memory', 'pods'];

/** Every pool's shelves, and which part of them each pod may use. */
export class Market {
  readonly shelves: readonly Shelf[];
  readonly namespaceLabels: NamespaceLabels;
  readonly daemons: readonly Daemon[];
  readonly enforcesMinValues: boolean;
  readonly cache: Cache;
  private readonly weights: Map<string, number>;
  private readonly accessByStage = new Map<Stage, Access>();

  constructor(snapshot: Snapshot, groups: readonly Group[]) {
    this.cache = snapshot.cache;
    this.daemons = daemonsOf(snapshot);
    this.namespaceLabels = residentsOf(snapshot).namespaceLabels;
    this.enforcesMinValues = snapshot.policy.minValues === 'strict';
    this.weights = new Map(snapshot.pools.map((pool) => [pool.name, pool.weight]));
    const demand = groups.flatMap((group) => group.stages[0]?.rules ?? []);
    const shelvesOf = (pool: Pool): Shelf[] =>
      customLabelSets(pool, demand).map((custom) => shelfOf(pool, custom, this.daemons, this.cache));
    this.shelves = snapshot.pools
      .filter((pool) => pool.problems.length === 0 && !pool.isClosed && !isStatic(pool))
      .flatMap(shelvesOf);
  }

  weightOf(shelf: Shelf): number {
    return this.weights.get(shelf.poolName) ?? 0;
  }

  /** Shelves by weight, heaviest first. */
  tiers(): Shelf[][] {
    const tiers = new Map<number, Shelf[]>();
    for (const shelf of this.shelves) remember(tiers, this.weightOf(shelf), () => []).push(shelf);
    return [...tiers].sort(([a], [b]) => b - a).map(([, shelves]) => shelves);
  }

  selects(selector: PodSelector, pod: Pod): boolean {
    return selects(selector, pod, this.namespaceLabels);
  }

  accessOf(stage: Stage): Access {
    return remember(this.accessByStage, stage, () => {
      const { tolerations, requests } = stage.group.profile;
      const clauses = [...stage.rules.node, ...topologyClauses(stage)];
      const devices = Object.keys(requests).filter((name) => requests[name] && !UNIVERSAL_RESOURCES.includes(name));
      const open = this.shelves.filter((shelf) => !untoleratedTaint(shelf.taints, tolerations, stage.avoidsSoftTaints));
      return narrow(new Map(open.map((shelf) => [shelf, shelf.all])), (shelf, all) => {
        let subset = shelf.matching(all, clauses);
        for (const name of devices)
          subset = shelf.filter(subset, `has ${name}`, () => (choice) => Boolean(choice.type.allocatable[name]));
        return this.besideDaemons(shelf, subset, stage);
      });
    });
  }

  /** DaemonSets whose pods this one cannot share a node with. */
  rivalDaemons({ group, rules }: Stage): Daemon[] {
    const repels = (terms: readonly PodTerm[], pod: Pod): boolean =>
      terms.some((term) => this.selects(term.selector, pod));
    return this.daemons.filter(
      (daemon) =>
        clashingPort(group.profile.ports, daemon.ports) ||
        repels(rules.antiAffinities, daemon.pod) ||
        repels(podInfoOf(daemon.pod, this.cache).required.antiAffinities, group.pod),
    );
  }

  /** DaemonSets whose pods meet an affinity on the host. */
  companionDaemons(terms: readonly PodTerm[]): Daemon[] {
    if (terms.every(isWide)) return [];
    return this.daemons.filter((daemon) => terms.every((term) => this.selects(term.selector, daemon.pod)));
  }

  /** Without the shelves that have too few suitable choices for their pool's `minValues`. */
  variedEnough(access: Access, needs: Resources, allowance: Allowance): Access {
    if (!this.enforcesMinValues) return access;
    const hasRoom = roomTest(needs);
    return narrow(access, (shelf, subset) => {
      const suits = (choice: Choice): boolean => hasRoom(choice) && !allowance.broken(shelf.poolName, choice);
      return canMeetMinValues(shelf, subset.choices, suits) ? subset : undefined;
    });
  }

  /** The cheapest choice with room that the limits allow, in the heaviest pool that has one. */
  cheapest(access: Access, needs: Resources, allowance: Allowance): Pick | undefined {
    const hasRoom = roomTest(needs);
    let best: Pick | undefined;
    for (const [shelf, { choices }] of access) {
      if (best && this.weightOf(shelf) < this.weightOf(best.shelf)) break;
      const choice = choices.find((each) => hasRoom(each) && !allowance.broken(shelf.poolName, each));
      if (choice && choice.cost < (best?.choice.cost ?? Infinity)) best = { shelf, choice };
    }
    return best;
  }

  private besideDaemons(shelf: Shelf, subset: Subset, stage: Stage): Subset {
    const keep = (from: Subset, daemons: Daemon[], present: boolean): Subset =>
      daemons.length === 0
        ? from
        : shelf.filter(
            from,
            `${present} ${daemons.map(({ key }) => key)}`,
            () => (choice) => daemons.some((daemon) => choice.size.daemons.includes(daemon)) === present,
          );
    let left = keep(subset, this.rivalDaemons(stage), false);
    for (const terms of stage.rules.affinities) left = keep(left, this.companionDaemons(terms), true);
    return left;
  }
}

/** Spread and affinity need their keys on the node. Anti-affinity does not. */
export function topologyClauses({ rules }: Stage): Clause[] {
  const keys = new Set([...rules.spreads, ...rules.affinities.flat()].map(({ key }) => key));
  return [...keys].map((key) => ({ source: 'pod', terms: [[{ key, operator: 'Exists' }]] }));
}

export function narrow(access: Access, keep: (shelf: Shelf, subset: Subset) => Subset | undefined): Access {
  const narrowed = new Map<Shelf, Subset>();
  for (const [shelf, subset] of access) {
    const left = keep(shelf, subset);
    if (left?.choices.length) narrowed.set(shelf, left);
  }
  return narrowed;
}
