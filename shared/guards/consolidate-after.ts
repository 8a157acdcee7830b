// When a node's pods last changed, which consolidateAfter counts from.

import type { Cache } from '../model/cache.ts';
import { conditionOf } from '../model/conditions.ts';
import { millisOf, parseDurationMs, SECOND_MS } from '../model/duration.ts';
import { hashOf } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import { ANNOTATION } from '../model/names.ts';
import { isReschedulable, keyOf } from '../model/pods.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';

/** The scheduler backs a failed pod off for up to ten seconds, so it may not have tried a new node yet. */
const NEW_NODE_MS = 30 * SECOND_MS;

/** Claims and moves store this hash, to tell later whether a pod has come or gone. */
export function podsHashOf(pods: readonly Pod[]): string {
  return hashOf(
    pods
      .filter(isReschedulable)
      .map((pod) => pod.metadata.uid ?? keyOf(pod))
      .sort(),
  );
}

export function machinePodsHashOf({ pods }: Machine, cache: Cache): string {
  return cache.get(podsHashOf, pods, () => podsHashOf(pods));
}

export function hasUnrecordedPodEvent(machine: Machine, cache: Cache): boolean {
  const seen = machine.claim?.metadata.annotations?.[ANNOTATION.podsSeen];
  return seen !== undefined && seen !== machinePodsHashOf(machine, cache);
}

/** Infinity under `consolidateAfter: Never`. */
export function consolidatableAtMs({ nowMs, cache }: Snapshot, { machine, pool }: Candidate): number {
  const { claim } = machine;
  const inServiceAt = claim?.metadata.annotations?.[ANNOTATION.releasedAt];
  const times = [inServiceAt, claim?.status?.lastPodEventTime, conditionOf(claim, 'Initialized')?.lastTransitionTime];
  const lastEventMs = hasUnrecordedPodEvent(machine, cache)
    ? nowMs
    : Math.max(lastPodStartMs(machine, cache), ...times.map(millisOf));
  const waitMs = parseDurationMs(pool.object.spec.disruption?.consolidateAfter ?? '0s');
  return Math.max(Math.min(lastEventMs, nowMs) + waitMs, millisOf(inServiceAt) + NEW_NODE_MS);
}

function lastPodStartMs({ pods }: Machine, cache: Cache): number {
  return cache.get(lastPodStartMs, pods, () =>
    Math.max(0, ...pods.filter(isReschedulable).map((pod) => millisOf(pod.status?.startTime))),
  );
}
