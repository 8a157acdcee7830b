// The annotations by which users keep a pod or a node from being disrupted.

import type { NodePool } from '../model/karpenter.ts';
import type { Pod } from '../model/kube.ts';
import { isRunningJob, optOutOf, SAFE_TO_EVICT } from '../model/opt-outs.ts';
import { controllerOf, isDeleting, isFinished, isWorkloadPod, keyOf } from '../model/pods.ts';
import type { Machine } from '../snapshot/types.ts';
import type { Blocker } from './blocker.ts';
import { isSurged } from './surge/record.ts';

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

/** Holds up a move, but not a drain that someone else asked for. */
export function unsafeToEvictBlocker(pod: Pod): Blocker | undefined {
  if (isDeleting(pod) || !isWorkloadPod(pod)) return undefined;
  const isSafe = pod.metadata.annotations?.[SAFE_TO_EVICT];
  if (isSafe === 'false') return { kind: 'not-safe-to-evict', pod: keyOf(pod) };
  return controllerOf(pod) || isSurged(pod) || isSafe === 'true'
    ? undefined
    : { kind: 'no-controller', pod: keyOf(pod) };
}

/** Holds up a move, but not a drain that someone else asked for. */
export function runningJobBlocker(pod: Pod, pool: NodePool | undefined, nowMs: number): Blocker | undefined {
  return isRunningJob(pod, pool, nowMs) ? { kind: 'running-job', pod: keyOf(pod) } : undefined;
}
