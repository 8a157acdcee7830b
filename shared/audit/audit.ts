import { sumOf } from '../model/collections.ts';
import { isTrue } from '../model/conditions.ts';
import { timestamp } from '../model/duration.ts';
import { LABEL } from '../model/names.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { boundOn } from './bound.ts';
import { CauseFinder } from './causes.ts';
import { type Census, type ClusterInstance, takeCensus, type Unit } from './census.ts';
import { disagreementsWith, instancesWithoutNodes, nodesWithoutInstances } from './compare.ts';
import { percent, poolsOf, rounded, rowOf, rowsAfter, totalsOf } from './fleet.ts';
import { overlayAssumptions, priceList } from './prices.ts';
import { costOf, type Replan, Replanner } from './replan.ts';
import { causesOf, deal, type Share, wasteIn } from './split.ts';
import { type AuditReport, type Cause, HOURS_PER_MONTH } from './types.ts';
import { judge, unexplained } from './verdicts.ts';

export interface AuditOptions {
  /** Listed after the snapshot's objects were read, so that an instance which has just ended is not taken for a leak. */
  instances?: readonly ClusterInstance[];
  onStep?(step: string): void;
}

/** Counts the snapshot's objects again, and weighs the fleet against a fresh plan for the pods that run on it. */
export function audit(snapshot: Snapshot, { instances, onStep }: AuditOptions = {}): AuditReport {
  const census = takeCensus(snapshot, priceList(snapshot), instances);
  const { units } = census;
  const replanner = new Replanner(snapshot, units);
  onStep?.('Planning a fresh fleet');
  const fresh = replanner.plan(units.filter((unit) => isIncomparable(unit) || unit.capacityType === 'reserved'));
  onStep?.('Finding a lower bound');
  const lowerBound = costOf(fresh.kept) + boundOn(fresh.snapshot);
  onStep?.('Finding what holds each node');
  const { shares, after, reachable } = explainExcess(snapshot, units, replanner, fresh);

  const now = costOf(units);
  const causes = causesOf(shares);
  const excess = Math.max(0, now - fresh.costPerHour);
  const unexplainedExcess = sumOf(shares, ({ hold, perHour }) => (hold.cause === 'unexplained' ? perHour : 0));
  // With no pods a fresh plan costs nothing, and all of the fleet is excess.
  const base = rounded(fresh.costPerHour) > 0 ? fresh.costPerHour : now;
  const nodes = units.map(rowOf);
  return {
    time: timestamp(snapshot.nowMs),
    prices: { region: snapshot.catalog.region, pricedAt: snapshot.catalog.pricedAt },
    costPerHour: {
      now: rounded(now),
      reachable: rounded(reachable),
      freshPlan: rounded(fresh.costPerHour),
      lowerBound: rounded(lowerBound),
    },
    excessPercent: percent(excess, base),
    unexplainedExcessPercent: percent(unexplainedExcess, base),
    overLowerBoundPercent: percent(Math.max(0, now - lowerBound), rounded(lowerBound) > 0 ? lowerBound : now),
    excessDollarsPerMonth: Math.round(sumOf(shares, ({ perHour }) => perHour) * HOURS_PER_MONTH * 100) / 100,
    causes,
    total: totalsOf(nodes),
    pools: poolsOf(nodes),
    pendingPods: census.pending.length,
    instancesWithoutNodes: instances ? instancesWithoutNodes(census, snapshot.nowMs) : null,
    nodesWithoutInstances: instances ? nodesWithoutInstances(census, snapshot.nowMs) : null,
    disagreements: disagreementsWith(snapshot, census),
    assumptions: [...assumptionsOf(census, replanner, fresh), ...overlayAssumptions(snapshot)],
    nodes,
    nodesAfter: after ? rowsAfter(after) : nodes,
  };
}

/** The catalog prices Linux instances only. */
function isIncomparable({ pricePerHour, node }: Unit): boolean {
  return pricePerHour === undefined || (node?.metadata.labels?.[LABEL.os] ?? 'linux') !== 'linux';
}

/**
 * A second plan leaves the held nodes standing. What it costs over the fresh plan is the price of the holds, and what
 * the fleet costs over it could be had now.
 */
function explainExcess(
  snapshot: Snapshot,
  units: readonly Unit[],
  replanner: Replanner,
  fresh: Replan,
): { shares: Share[]; reachable: number; after?: Replan } {
  const now = costOf(units);
  if (fresh.costPerHour >= now) return { shares: [], reachable: now };
  const holds = new CauseFinder(snapshot);
  const isAutoscaled = units.some(({ isOurs }) => isOurs);
  const held = new Map<Unit, Cause>();
  const free = new Map<Unit, Cause>();
  for (const unit of units.filter((each) => !fresh.kept.has(each))) {
    const hold = holds.causeOf(unit);
    // Where Dovetail runs, it leaves other nodes alone. Where it does not, the question is what it would save on them.
    (hold || (isAutoscaled && !unit.isOurs) ? held : free).set(unit, hold ?? withoutHold(unit, holds));
  }
  // Consolidation does not count on the room of a node that is still changing.
  const open = [...held].filter(([, { cause }]) => cause !== 'waiting' && cause !== 'in-flight').map(([unit]) => unit);
  const after = held.size === 0 ? fresh : replanner.plan([...fresh.kept, ...held.keys()], new Set(open));
  const reachable = Math.min(now, Math.max(after.costPerHour, fresh.costPerHour));

  const wasteOf = wasteIn(fresh);
  const available = deal(now - reachable, free, wasteOf);
  const isSearched = ({ unit }: Share): boolean => isInService(unit) && holds.candidateOf(unit) !== undefined;
  const shares = [
    ...deal(reachable - fresh.costPerHour, held, wasteOf),
    ...judge(snapshot, available.filter(isSearched)),
    ...available.filter((share) => !isSearched(share)),
  ];
  if (after.costPerHour >= now) return { shares, reachable };
  return { shares, reachable, after: after.costPerHour < fresh.costPerHour ? fresh : after };
}

function isInService({ node, claim, leavingSinceMs }: Unit): boolean {
  return node !== undefined && isTrue(claim, 'Initialized') && leavingSinceMs === undefined;
}

function withoutHold(unit: Unit, holds: CauseFinder): Cause {
  const subject = unit.group;
  if (!unit.isOurs)
    return { cause: 'unmanaged', subject, detail: 'no guard holds it, and a NodePool could take its pods' };
  if (!unit.claim) return unexplained(subject, 'its instance has no NodeClaim');
  if (!holds.candidateOf(unit)) return { cause: 'unmanaged', subject, detail: 'its NodePool is missing or invalid' };
  return unexplained(subject, 'it is stuck starting or leaving');
}

function assumptionsOf({ units, pending }: Census, replanner: Replanner, fresh: Replan): string[] {
  const unpriced = units.filter((unit) => unit.node && isIncomparable(unit)).length;
  const counted: [number, string][] = [
    [
      replanner.poolless.size,
      'Nodes with no usable NodePool are planned with pools derived from their architecture, capacity type, labels, ' +
        'taints and zones. These allow any c, m or r type of generation 5 or later, and the kinds in use. Their pods ' +
        'keep their architecture, capacity type and GPU model',
    ],
    [
      unpriced,
      'Nodes that are not Linux instances of a type in the catalog stay as they are, at the Linux price or none',
    ],
    [
      fresh.stuck.size,
      `Nodes stay as they are if a pod can be planned nowhere else, such as ${[...fresh.stuck.values()][0]}`,
    ],
    [
      units.filter(({ capacityType }) => capacityType === 'reserved').length,
      'Nodes in capacity reservations stay as they are, and count as free: a reservation is paid for, used or not',
    ],
    [replanner.derivedDaemonSets, 'DaemonSets that are not in the input are inferred from their pods'],
    [
      sumOf(replanner.headroom.values(), ({ length }) => length),
      'The chunks of CapacityBuffers that have room are planned like pods',
    ],
    [pending.length, 'Pending pods are left out of the fresh plan'],
  ];
  return [
    'Pods are sized by their requests at this moment, not by their use or their daily peak.',
    `Costs are list prices of instances for ${HOURS_PER_MONTH} hours a month, without Savings Plans, reservations, disks or traffic.`,
    ...counted.filter(([count]) => count > 0).map(([count, text]) => `${text} (${count}).`),
  ];
}
