// The annotations by which users keep a pod or a node from being disrupted.

import { isDuration, parseDurationMs } from '../model/duration.ts';
import type { KubeObject, Pod } from '../model/kube.ts';
import { ANNOTATION } from '../model/names.ts';
import { controllerOf, isDeleting, isFinished, isWorkloadPod, keyOf } from '../model/pods.ts';
import type { Machine } from '../snapshot/types.ts';
import type { Blocker, OptOut } from './blocker.ts';
import { isSurged } from './surge/record.ts';

const OLDER_NAMES = ['karpenter.sh/do-not-evict', 'pod.kubernetes.io/do-not-evict', 'karpenter.sh/do-not-consolidate'];
export const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';

/** A duration counts from `since`. */
function optOutOf(object: KubeObject, since: string | undefined, nowMs: number): OptOut | undefined {
  const annotations = object.metadata.annotations ?? {};
  const older = OLDER_NAMES.find((name) => annotations[name] === 'true');
  if (older) return { annotation: older };
  const annotation = ANNOTATION.doNotDisrupt;
  const value = annotations[annotation];
  if (value === undefined || value === 'false') return undefined;
  if (value !== 'true' && !isDuration(value)) return { annotation, badValue: value };
  if (value === 'true' || since === undefined) return { annotation };
  const untilMs = Date.parse(since) + parseDurationMs(value);
  return untilMs > nowMs ? { annotation, untilMs } : undefined;
}

export function nodeOptOuts(machine: Pick<Machine, 'node' | 'claim'>, nowMs: number): Blocker[] {
  return (['node', 'claim'] as const).flatMap((on) => {
    const object = machine[on];
    const optOut = object && optOutOf(object, object.metadata.creationTimestamp, nowMs);
    return optOut ? { kind: 'node-opted-out', on, optOut } : [];
  });
}

/** Holds up any drain, until its deadline. */
export function doNotDisruptBlocker(pod: Pod, nowMs: number): Blocker | undefined {
  if (isFinished(pod) || isDeleting(pod)) return undefined;
  const optOut = optOutOf(pod, pod.status?.startTime, nowMs);
  return optOut && { kind: 'pod-opted-out', pod: keyOf(pod), optOut };
}

/** Keeps a voluntary disruption from starting, but does not hold up a drain that someone else asked for. */
export function unsafeToEvictBlocker(pod: Pod): Blocker | undefined {
  if (isDeleting(pod) || !isWorkloadPod(pod)) return undefined;
  const isSafe = pod.metadata.annotations?.[SAFE_TO_EVICT];
  if (isSafe === 'false') return { kind: 'not-safe-to-evict', pod: keyOf(pod) };
  return controllerOf(pod) || isSurged(pod) || isSafe === 'true'
    ? undefined
    : { kind: 'no-controller', pod: keyOf(pod) };
}
