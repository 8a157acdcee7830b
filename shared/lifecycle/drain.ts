import type { Blocker } from '../guards/blocker.ts';
import { doNotDisruptBlocker } from '../guards/do-not-disrupt.ts';
import { isSurged } from '../guards/surge/record.ts';
import { isTrue } from '../model/conditions.ts';
import { MINUTE_MS, parseDurationMs, SECOND_MS } from '../model/duration.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import type { Pod } from '../model/kube.ts';
import { ANNOTATION } from '../model/names.ts';
import {
  createdAtMs,
  isDaemonPod,
  isDeleting,
  isFinished,
  isMirrorPod,
  keyOf,
  podPriorityOf,
  toleratesDisruptedTaint,
} from '../model/pods.ts';
import { bulkOf } from '../model/resources.ts';
import { requestsOf } from '../scheduling/requests.ts';

/** A pod that outstays its grace period by this much has a dead kubelet, or a finalizer that needs no node. */
const STUCK_MS = MINUTE_MS;
/** Covers the wait between two rounds and the delete itself. */
const DEADLINE_MARGIN_MS = 5 * SECOND_MS;
const DEFAULT_GRACE_SECONDS = 30;

export interface DrainRound {
  evict: Pod[];
  /** Their grace period no longer fits before the deadline unless they stop now, whatever their budgets say. */
  forceDelete: { pod: Pod; graceSeconds: number }[];
  /** What the drain waits for. The drain is over when all three lists are empty. */
  waitingFor: Blocker[];
  /** When the deadline next forces a pod out. */
  nextDueMs: number;
}

export function deletedAtMs(claim: NodeClaim): number {
  return Date.parse(claim.metadata.deletionTimestamp ?? '');
}

/** The earlier of an interruption's deadline and the end of the claim's terminationGracePeriod. */
export function drainDeadlineMs(claim: NodeClaim): number {
  const noticed = Date.parse(claim.metadata.annotations?.[ANNOTATION.terminationDeadline] ?? '') || Infinity;
  // A repair that crashed may have left its deadline on a node that then recovered.
  const isLeftOver = isTrue(claim, 'DisruptionReason') && !hasInterruptionDeadline(claim);
  return Math.min(
    isLeftOver ? Infinity : noticed,
    deletedAtMs(claim) + parseDurationMs(claim.spec.terminationGracePeriod ?? 'Never'),
  );
}

/** AWS has named the end, so a pod that stays to the last moment only starts again later. */
export function hasInterruptionDeadline({ metadata: { annotations = {} } }: NodeClaim): boolean {
  return ANNOTATION.interruptedAt in annotations && ANNOTATION.terminationDeadline in annotations;
}

/** The pods that a drain must remove. */
export function podsToDrain(claim: NodeClaim, pods: readonly Pod[], nowMs: number): Pod[] {
  return pods.filter((pod) => {
    if (isFinished(pod) || isMirrorPod(pod)) return false;
    if (isDeleting(pod)) return Date.parse(pod.metadata.deletionTimestamp ?? '') + STUCK_MS > nowMs;
    // A pod that tolerates the taint may come straight back, so it is evicted only once, and a DaemonSet's not at all.
    return !toleratesDisruptedTaint(pod) || (!isDaemonPod(pod) && createdAtMs(pod) <= deletedAtMs(claim));
  });
}

/**
 * One round of a drain: lowest priority first, and DaemonSets once all else is gone.
 * `blockerOf` may hold a pod back, until the deadline overrules it.
 */
export function drainRound(
  claim: NodeClaim,
  pods: readonly Pod[],
  nowMs: number,
  blockerOf: (pod: Pod) => Blocker | undefined,
): DrainRound {
  const round: DrainRound = { evict: [], forceDelete: [], waitingFor: [], nextDueMs: drainDeadlineMs(claim) };
  const deadlineMs = round.nextDueMs;
  const remaining = podsToDrain(claim, pods, nowMs);
  const workloads = remaining.filter((pod) => !isDaemonPod(pod));
  // A pod that is still stopping keeps its turn, since it may need those of higher priority to the end.
  const turn = workloads.length > 0 ? workloads : remaining;
  const lowest = Math.min(...turn.map(podPriorityOf));

  for (const pod of remaining) {
    const graceSeconds = pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
    const dueMs = deadlineMs - graceSeconds * SECOND_MS - DEADLINE_MARGIN_MS;
    if (isDeleting(pod)) {
      round.waitingFor.push({ kind: 'stopping', pod: keyOf(pod) });
    } else if (nowMs >= dueMs) {
      round.forceDelete.push({
        pod,
        graceSeconds: Math.max(1, Math.min(graceSeconds, Math.floor((deadlineMs - nowMs) / SECOND_MS))),
      });
    } else {
      round.nextDueMs = Math.min(round.nextDueMs, dueMs);
      // A surged pod has its replacement running, so it need not wait for its turn.
      if (!isSurged(pod) && (!turn.includes(pod) || podPriorityOf(pod) > lowest)) continue;
      const blocker = (hasInterruptionDeadline(claim) ? undefined : doNotDisruptBlocker(pod, nowMs)) ?? blockerOf(pod);
      if (blocker) round.waitingFor.push(blocker);
      else round.evict.push(pod);
    }
  }
  // The scheduler then gives the most free room to the large pods.
  round.evict.sort((a, b) => bulkOf(requestsOf(b)) - bulkOf(requestsOf(a)));
  return round;
}
