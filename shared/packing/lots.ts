import type { Pod } from '../model/kube.ts';
import type { Resources } from '../model/resources.ts';
import type { NodeInfo } from '../scheduling/node-info.ts';
import type { Stage } from './groups.ts';
import type { Access } from './market.ts';
import type { Choice, Shelf } from './shelf.ts';

/** Pods bound for new nodes, with their domains decided: one item of the optimiser's problem. */
export interface Lot {
  /** The pods of one unit. There are several only where affinity ties pods to one host. */
  members: readonly Stage[];
  /** Each in the order of `members`. */
  units: Pod[][];
  /** Of one unit. */
  needs: Resources;
  access: Access;
  /** Where the rules between pods count them. */
  site: NodeInfo;
  /** Whether `access` was narrowed to the site's domains. */
  isPinned: boolean;
}

/** Some units of a lot. */
export interface Share {
  lot: Lot;
  units: Pod[][];
}

/** A node to buy. */
export interface Draft {
  shelf: Shelf;
  shares: Share[];
  /** The planned choice, then any that `minValues` adds. The limits have been charged for the largest. */
  core: [Choice, ...Choice[]];
  /** Room that it must have whatever its own pods need, because the scheduler may give it others. */
  floor?: Resources;
}

/** A draft before its offerings are chosen. */
export type Load = Omit<Draft, 'core'>;

export function priorityOf(lot: Lot): number {
  return Math.max(...lot.members.map(({ group }) => group.profile.priority));
}

export function needsOf(shares: readonly Share[]): Resources {
  const total: Record<string, number> = {};
  for (const { lot, units } of shares)
    for (const name in lot.needs) total[name] = (total[name] ?? 0) + (lot.needs[name] ?? 0) * units.length;
  return total;
}

export function podsOf(shares: readonly Share[]): Pod[] {
  const pods: Pod[] = [];
  for (const { units } of shares) for (const unit of units) pods.push(...unit);
  return pods;
}
