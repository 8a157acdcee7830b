import { compareText } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { Task } from './attempt.ts';
import { type Group, groupDemand } from './groups.ts';
import { toLaunches } from './launches.ts';
import type { Draft } from './lots.ts';
import { Market } from './market.ts';
import { limitUsageOf } from './offerings.ts';
import { bestOutcome, hasPlace, hasPodsLeft, type Outcome } from './outcome.ts';
import { refusalsOf } from './refusals.ts';
import { SpreadGuard } from './spread-guard.ts';
import type { Packing, PackOptions, PlannedLaunch, Unschedulable } from './types.ts';

/** Finds room for `snapshot.demand`: in seats already bought, then in free room, then on new nodes. */
export function packPods(snapshot: Snapshot, options: PackOptions = {}): Packing {
  if (snapshot.demand.length === 0) return { launches: [], placements: [], unschedulable: [] };
  const { groups, refused } = groupDemand(snapshot);
  let market: Market | undefined;
  const task: Task = { snapshot, options, groups, market: () => (market ??= new Market(snapshot, groups)) };
  const outcome = bestOutcome(task);
  const { attempt, stranded } = outcome;
  const drafts = withoutStranded(outcome);
  const placed = [...attempt.board.placements].filter(([pod]) => !stranded.has(pod));
  // Reasons are found first, while the limits show what the nodes need and not what their alternatives might.
  const unschedulable = [...refused, ...groups.flatMap((group) => leftOut(group, task, outcome))];
  return {
    launches: launchesOf(drafts, outcome, snapshot),
    placements: byPod(placed.map(([pod, room]) => ({ pod, machine: room.machine.name }))),
    unschedulable: byPod(options.noLaunches ? unschedulable.map(({ pod }) => ({ pod, refusals: [] })) : unschedulable),
  };
}

function launchesOf(
  drafts: readonly Draft[],
  { attempt: { buyer, board }, topology }: Outcome,
  { machines }: Snapshot,
): PlannedLaunch[] {
  if (!buyer) return [];
  // The buyer's guard allowed for domains that a limit may since have kept from opening.
  const guard = topology ? new SpreadGuard(board.awaitingNodes(), buyer.market, topology) : buyer.guard;
  return toLaunches(drafts, { ...buyer, guard }, machines);
}

function withoutStranded({ attempt, stranded }: Outcome): Draft[] {
  if (stranded.size === 0) return attempt.drafts;
  return attempt.drafts.flatMap((draft) => {
    if (!hasPodsLeft(draft, stranded)) {
      attempt.allowance.refund(draft.shelf.poolName, limitUsageOf(draft.core));
      return [];
    }
    const shares = draft.shares.map(({ lot, units }) => ({
      lot,
      units: units.map((unit) => unit.filter((pod) => !stranded.has(pod))).filter((unit) => unit.length > 0),
    }));
    return { ...draft, shares: shares.filter(({ units }) => units.length > 0) };
  });
}

function leftOut(group: Group, task: Task, outcome: Outcome): Unschedulable[] {
  const pods = group.pods.filter((pod) => !hasPlace(pod, outcome));
  const required = group.stages.at(-1);
  if (pods.length === 0 || !required) return [];
  const misfit = pods.map((pod) => outcome.stranded.get(pod)?.misfit).find(Boolean);
  const refusals = task.options.noLaunches ? [] : refusalsOf(required, task, outcome.attempt, misfit);
  return pods.map((pod) => ({ pod, refusals }));
}

function byPod<Entry extends { pod: Pod }>(entries: readonly Entry[]): Entry[] {
  return entries
    .map((entry) => ({ entry, key: keyOf(entry.pod) }))
    .sort((a, b) => compareText(a.key, b.key))
    .map(({ entry }) => entry);
}
