// When a node last changed, which consolidateAfter counts from.

import { remember } from '../model/cache.ts';
import { conditionOf } from '../model/conditions.ts';
import { parseDurationMs, SECOND_MS } from '../model/duration.ts';
import { hashOf } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import { ANNOTATION } from '../model/names.ts';
import { isDeleting, isWorkloadPod, keyOf, needsReplacement } from '../model/pods.ts';
import type { Machine, Pool } from '../snapshot/types.ts';

/** The scheduler backs a failed pod off for up to ten seconds, so it may not have tried a new node yet. */
const NEW_NODE_MS = 30 * SECOND_MS;

// By a machine's list of pods, which stays the same list from pass to pass while its pods do.
const tenants = new WeakMap<readonly Pod[], readonly Pod[]>();
const hashes = new WeakMap<readonly Pod[], string>();
const lastStarts = new WeakMap<readonly Pod[], number>();

/** The pods that emptying a node would disturb. */
export function reschedulablePods(pods: readonly Pod[]): Pod[] {
  const isTenant = (pod: Pod): boolean => needsReplacement(pod) || (isWorkloadPod(pod) && !isDeleting(pod));
  return [...remember(tenants, pods, () => pods.filter(isTenant))];
}

export function podsHashOf(pods: readonly Pod[]): string {
  const ids = (): string[] => reschedulablePods(pods).map((pod) => pod.metadata.uid ?? keyOf(pod));
  return remember(hashes, pods, () => hashOf(ids().sort()));
}

export function hasUnrecordedPodEvent({ claim, pods }: Machine): boolean {
  const seen = claim?.metadata.annotations?.[ANNOTATION.podsSeen];
  return seen !== undefined && seen !== podsHashOf(pods);
}

/** Infinity under `consolidateAfter: Never`. */
export function consolidatableAtMs(machine: Machine, pool: Pool, nowMs: number): number {
  const { claim } = machine;
  const releasedAt = claim?.metadata.annotations?.[ANNOTATION.releasedAt];
  const times = [releasedAt, claim?.status?.lastPodEventTime, conditionOf(claim, 'Initialized')?.lastTransitionTime];
  const lastStartMs = remember(lastStarts, machine.pods, () =>
    Math.max(0, ...reschedulablePods(machine.pods).map((pod) => millisOf(pod.status?.startTime))),
  );
  const lastEventMs = hasUnrecordedPodEvent(machine) ? nowMs : Math.max(lastStartMs, ...times.map(millisOf));
  const waitMs = parseDurationMs(pool.object.spec.disruption?.consolidateAfter ?? '0s');
  return Math.max(Math.min(lastEventMs, nowMs) + waitMs, millisOf(releasedAt) + NEW_NODE_MS);
}

function millisOf(time: string | undefined): number {
  return Date.parse(time ?? '') || 0;
}
