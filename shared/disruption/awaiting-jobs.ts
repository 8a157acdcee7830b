// A node that only its Jobs keep takes no new pods, so that it empties. No move starts, and nothing is launched, until then.

import type { Blocker } from '../guards/blocker.ts';
import { budgetStateOf } from '../guards/budgets.ts';
import { consolidatableAtMs, hasUnrecordedPodEvent, OVERSIZED_SHARE } from '../guards/consolidate-after.ts';
import { expiresAtMs } from '../guards/expiry.ts';
import { nodeBlockers } from '../guards/node.ts';
import { replacementCauseOf } from '../guards/replacement-cause.ts';
import { distinctBy, increase } from '../model/collections.ts';
import { HOUR_MS, MINUTE_MS, millisOf } from '../model/duration.ts';
import type { Pod, Taint } from '../model/kube.ts';
import { TAINT } from '../model/names.ts';
import { createdAtMs, isReschedulable, keyOf, runsToCompletion } from '../model/pods.ts';
import type { Packing } from '../packing/types.ts';
import { Filter } from '../scheduling/filter.ts';
import { KEPT_KINDS } from '../scheduling/kept-rules.ts';
import { shapeOf } from '../scheduling/shape.ts';
import { plannedClaimOf } from '../simulation/new-claim.ts';
import { likeliestPrice, podsIn, simulate } from '../simulation/simulate.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { candidateOf } from '../snapshot/candidates.ts';
import { hasTaint } from '../snapshot/machines.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { EFFORT } from './replacements.ts';
import { savingOf } from './savings.ts';
import { wasteOf } from './waste.ts';

/** A Job that has run for longer is likely to run as long again, and nothing is launched to keep pods off its node. */
const SHORT_JOB_MS = HOUR_MS;
/** Time for the move to begin, once the last Job has finished. */
const AFTER_JOBS_MS = 15 * MINUTE_MS;
/** Those that waste the most come first. */
const MOST_SIMULATIONS = 20;
/** These end by themselves, and opening the node meanwhile would let the next Job in. */
const PASSING: ReadonlySet<Blocker['kind']> = new Set([
  'consolidate-after',
  'just-moved',
  'replica-starting',
  'rollout-waiting',
]);
const PROTECTIONS: ReadonlySet<Blocker['kind']> = new Set([
  'running-job',
  'pod-opted-out',
  'not-safe-to-evict',
  'no-controller',
]);

/** By node name, the effect of its taint. `packing` is the plan for the snapshot's demand. */
export function nodesAwaitingJobs(snapshot: Snapshot, packing: Packing): Map<string, Taint['effect']> {
  const { nowMs, cache } = snapshot;
  const awaiting = new Map<string, Taint['effect']>();
  const isTainted = ({ machine }: Candidate): boolean => hasTaint(machine.node, TAINT.awaitingJobs);
  const ranked = snapshot.machines
    .flatMap((machine) => (machine.phase === 'ready' && candidateOf(snapshot, machine)) || [])
    .filter((each) => isTainted(each) || jobsOn(each).length > 0 || nowMs >= expiresAtMs(each))
    .map((candidate) => ({
      candidate,
      cause: replacementCauseOf(snapshot, candidate),
      waste: wasteOf(candidate, cache),
    }))
    .sort(
      (a, b) =>
        Number(isTainted(b.candidate)) - Number(isTainted(a.candidate)) ||
        Number(!a.cause) - Number(!b.cause) ||
        b.waste - a.waste,
    );
  // No pod is left pending so that a node can empty.
  const pending = distinctBy(
    podsIn(packing.unschedulable).filter(({ spec }) => !spec.nodeName),
    (pod) => shapeOf(pod, cache),
  );
  const isNeeded = (machine: Machine): boolean => {
    const open = { ...machine, taints: machine.taints.filter(({ key }) => key !== TAINT.awaitingJobs) };
    return pending.some((pod) => !new Filter(snapshot).misfit(pod, open));
  };
  const counts = new Map<string, number>();
  if (ranked.length === 0) return awaiting;
  let rest = simulate(snapshot, { pods: podsIn(packing.placements) }).snapshot;
  let simulations = 0;
  for (const { candidate, cause } of ranked) {
    const { machine, pool } = candidate;
    const jobs = jobsOn(candidate);
    const reason = cause?.reason ?? 'Underutilized';
    const blockers = nodeBlockers(snapshot, candidate, reason).filter(
      ({ kind }) => !(isTainted(candidate) && PASSING.has(kind)),
    );
    const protectedPods = blockers.map((blocker) => PROTECTIONS.has(blocker.kind) && 'pod' in blocker && blocker.pod);
    const isAwaitingMove = isTainted(candidate) && blockers.length === 0 && nowMs < movesByMs(snapshot, candidate);
    // Whatever protects a pod on an overdue node, no other such pod may join it.
    const isKeptByJobs =
      blockers.length > 0 &&
      protectedPods.every((key) => key && (reason === 'Expired' || jobs.some((pod) => keyOf(pod) === key)));
    if (!isAwaitingMove && !isKeptByJobs) continue;
    if (reason !== 'Expired' && (counts.get(pool.name) ?? 0) >= budgetStateOf(snapshot, pool, reason).allowed) continue;
    const canSimulate = ++simulations <= MOST_SIMULATIONS;
    const after = canSimulate && withoutNode(rest, candidate, cause === undefined);
    const hasRoom = canSimulate ? Boolean(after) : isTainted(candidate);
    if (!cause && !hasRoom) continue;
    rest = after || rest;
    increase(counts, pool.name, 1);
    const isLong = !cause && jobs.some((pod) => nowMs - createdAtMs(pod) > SHORT_JOB_MS);
    awaiting.set(machine.name, hasRoom && !isLong && !isNeeded(machine) ? 'NoSchedule' : 'PreferNoSchedule');
  }
  return awaiting;
}

function jobsOn({ machine }: Candidate): Pod[] {
  return machine.pods.filter((pod) => runsToCompletion(pod) && isReschedulable(pod));
}

function movesByMs(snapshot: Snapshot, candidate: Candidate): number {
  const lastEventMs = hasUnrecordedPodEvent(candidate.machine, snapshot.cache)
    ? snapshot.nowMs
    : millisOf(candidate.machine.claim?.status?.lastPodEventTime);
  const consolidatableMs = consolidatableAtMs(snapshot, candidate);
  return Math.max(lastEventMs, consolidatableMs < Infinity ? consolidatableMs : 0) + AFTER_JOBS_MS;
}

/** The cluster without the node, if its pods have room. Its Jobs count as needing room, since others will follow them. */
function withoutNode(before: Snapshot, candidate: Candidate, mustSave: boolean): Snapshot | undefined {
  const pods = [...before.demand, ...candidate.machine.pods.filter(isReschedulable)];
  const leaving = simulate(before, { leaving: [candidate.name] }).snapshot;
  const { snapshot, packing } = simulate(leaving, { pods }, { effort: EFFORT, kept: mustSave ? KEPT_KINDS : [] });
  if (packing.unschedulable.length > 0 || (mustSave && !savesMuch(before, candidate, packing))) return undefined;
  return simulate(snapshot, { pods: podsIn(packing.placements) }).snapshot;
}

function savesMuch(snapshot: Snapshot, candidate: Candidate, { launches }: Packing): boolean {
  if (likeliestPrice(launches) > candidate.machine.pricePerHour * OVERSIZED_SHARE) return false;
  return !(
    'kind' in
    savingOf(
      snapshot,
      [candidate],
      launches.map((launch) => plannedClaimOf(launch, snapshot.cache)),
    )
  );
}
