// The annotations by which users keep a pod or a node from being disrupted.
import { isDuration, parseDurationMs, timestamp } from '../model/duration.ts';
import type { KubeObject, Pod } from '../model/kube.ts';
import { ANNOTATION } from '../model/names.ts';
import { controllerOf, isDeleting, isFinished, isWorkloadPod, keyOf } from '../model/pods.ts';
import { isSurged } from './surge/record.ts';

const OLDER_NAMES = ['karpenter.sh/do-not-evict', 'pod.kubernetes.io/do-not-evict', 'karpenter.sh/do-not-consolidate'];
const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';

/** A duration counts from `since`. A value that cannot be read protects: its author meant something by it. */
export function optOutOf(object: KubeObject, since: string | undefined, nowMs: number): string | undefined {
  const annotations = object.metadata.annotations ?? {};
  const older = OLDER_NAMES.find((name) => annotations[name] === 'true');
  if (older) return older;
  const value = annotations[ANNOTATION.doNotDisrupt];
  if (value === undefined || value === 'false') return undefined;
  if (value === 'true') return ANNOTATION.doNotDisrupt;
  if (!isDuration(value))
    return `${ANNOTATION.doNotDisrupt}: ${JSON.stringify(value)}, which is taken as "true"; write "true", "false" or a duration such as "30m"`;
  if (since === undefined) return ANNOTATION.doNotDisrupt;
  const untilMs = Date.parse(since) + parseDurationMs(value);
  return untilMs > nowMs ? `${ANNOTATION.doNotDisrupt} until ${timestamp(untilMs)}` : undefined;
}

/** Holds up any drain, until its deadline. */
export function doNotDisruptReason(pod: Pod, nowMs: number): string | undefined {
  if (isFinished(pod) || isDeleting(pod)) return undefined;
  const optOut = optOutOf(pod, pod.status?.startTime, nowMs);
  return optOut && `pod ${keyOf(pod)} has ${optOut}`;
}

/** Keeps a voluntary disruption from starting, but does not hold up a drain that someone else asked for. */
export function unsafeToEvictReason(pod: Pod): string | undefined {
  if (isDeleting(pod) || !isWorkloadPod(pod)) return undefined;
  const isSafe = pod.metadata.annotations?.[SAFE_TO_EVICT];
  if (isSafe === 'false') return `pod ${keyOf(pod)} has ${SAFE_TO_EVICT}: "false"`;
  if (controllerOf(pod) || isSurged(pod) || isSafe === 'true') return undefined;
  return `pod ${keyOf(pod)} has no controller to replace it; annotate it ${SAFE_TO_EVICT}: "true" if it may go`;
}
