// A surge starts the replacement of a Deployment's only pod before that pod is evicted. This tells how far one has come.

import { conditionOf } from '../../model/conditions.ts';
import { MINUTE_MS, SECOND_MS } from '../../model/duration.ts';
import type { Deployment, Pod } from '../../model/kube.ts';
import { ANNOTATION } from '../../model/names.ts';
import { isDeleting, isReady, isWorkloadPod, keyOf, namespaceOf } from '../../model/pods.ts';
import { isReplicated, workloadOf } from '../../model/workloads.ts';
import type { Machine, Snapshot } from '../../snapshot/types.ts';
import { leavingNodesOf, replicasOf } from '../replicas.ts';
import type { SurgeBlocker, SurgeObstacle } from './obstacles.ts';
import { deploymentObstacle, podObstacle, SURGE_READINESS_MS } from './obstacles.ts';
import { deploymentNameOf, isSurged, surgeRecordOf } from './record.ts';

/** A ReplicaSet acts at once, unless a quota or a webhook refuses the pod, or it no longer wants one. */
const CREATION_MS = MINUTE_MS;
/** Longer than a move. A pod that is out of its ReplicaSet misses its Deployment's rollouts. */
const LONGEST_MS = 20 * MINUTE_MS;
/** Between two tries in one drain. */
const BACKOFF_MS = 10 * MINUTE_MS;

/** By "namespace/name". They are read only for the pods of a node that is leaving. */
export type Deployments = ReadonlyMap<string, Deployment>;

/** `due`: take the pod out of its ReplicaSet. `done`: its replacement is Ready. */
export type Surge =
  | { stage: 'due' | 'done'; blocker?: undefined }
  | { stage: 'waiting' | 'impossible' | 'failed'; blocker: SurgeBlocker };

/** A value that cannot be read asks too: its author meant something by it. */
export function asksToSurge({ metadata }: { metadata?: Partial<Pod['metadata']> }): boolean {
  return (metadata?.annotations?.[ANNOTATION.surge] ?? 'false') !== 'false';
}

export function deploymentKeyOf(pod: Pod): string {
  return `${namespaceOf(pod)}/${deploymentNameOf(pod)}`;
}

/** Undefined for a pod that moves as any other: one that does not ask, is not Ready, or has other replicas. */
export function surgeOf(pod: Pod, snapshot: Snapshot, deployments?: Deployments): Surge | undefined {
  if (isDeleting(pod)) return undefined;
  if (isSurged(pod)) return progressOf(pod, snapshot, deployments?.get(deploymentKeyOf(pod)));
  if (!asksToSurge(pod) || !isWorkloadPod(pod) || !isReady(pod)) return undefined;
  const untilMs = (surgeRecordOf(pod).failedAtMs ?? -Infinity) + BACKOFF_MS;
  if (untilMs > snapshot.nowMs)
    return { stage: 'failed', blocker: { kind: 'surge-backoff', pod: keyOf(pod), untilMs } };
  if (isReplicated(replicasOf(workloadOf(pod), snapshot).all)) return undefined;
  const obstacle = obstacleOf(pod, snapshot, deployments);
  return obstacle
    ? { stage: 'impossible', blocker: { kind: 'cannot-surge', pod: keyOf(pod), obstacle } }
    : { stage: 'due' };
}

function obstacleOf(pod: Pod, { policy, objects }: Snapshot, deployments?: Deployments): SurgeObstacle | undefined {
  if (!policy.surgePods) return { kind: 'no-right' };
  if (!deploymentNameOf(pod)) return { kind: 'no-deployment' };
  return podObstacle(pod, objects) ?? (deployments && deploymentObstacle(deployments.get(deploymentKeyOf(pod))));
}

/** Any pod of the Deployment will do as the replacement, so a rollout or a scale-up meanwhile only helps. */
function progressOf(pod: Pod, snapshot: Snapshot, deployment: Deployment | undefined): Surge {
  const { all, ready } = replicasOf(`Deployment ${deploymentKeyOf(pod)}`, snapshot);
  const minReadyMs = (deployment?.spec.minReadySeconds ?? 0) * SECOND_MS;
  const serving = ready.filter(({ spec }) => !leavingNodesOf(snapshot).has(spec.nodeName ?? ''));
  const isAvailable = (other: Pod): boolean =>
    minReadyMs === 0 || Date.parse(conditionOf(other, 'Ready')?.lastTransitionTime ?? '') + minReadyMs < snapshot.nowMs;
  if (serving.some(isAvailable)) return { stage: 'done' };
  const elapsedMs = elapsedMsOf(pod, snapshot);
  if (elapsedMs > CREATION_MS && all.every(isDeleting))
    return { stage: 'failed', blocker: { kind: 'surge-no-pod', pod: keyOf(pod) } };
  return elapsedMs > SURGE_READINESS_MS && serving.length === 0
    ? { stage: 'failed', blocker: { kind: 'surge-timeout', pod: keyOf(pod) } }
    : { stage: 'waiting', blocker: { kind: 'surge-waiting', pod: keyOf(pod) } };
}

function elapsedMsOf(pod: Pod, { nowMs }: Snapshot): number {
  return nowMs - (Number(surgeRecordOf(pod).startedAtMs) || 0);
}

/** Whether the pod will have a Ready replacement by the time that it is evicted. */
export function willSurge(pod: Pod, snapshot: Snapshot): boolean {
  return isSurged(pod) || surgeOf(pod, snapshot)?.stage === 'due';
}

/** A pod that asks to surge and cannot keeps its node, rather than going down. */
export function surgeBlocker(snapshot: Snapshot, { pods }: Machine): SurgeBlocker | undefined {
  return pods.map((pod) => surgeOf(pod, snapshot)).find((surge) => surge?.stage === 'impossible')?.blocker;
}

/** Surged pods to put back, as their move was cancelled or their drain is stuck. A move in flight sees to its own. */
export function abandonedSurges(snapshot: Snapshot): { pod: Pod; hasFailed: boolean }[] {
  return snapshot.machines.flatMap(({ pods, phase, claim }) =>
    pods
      .filter((pod) => isSurged(pod) && !isDeleting(pod))
      .flatMap((pod) => {
        const hasFailed =
          elapsedMsOf(pod, snapshot) > LONGEST_MS || (isDeleting(claim) && surgeOf(pod, snapshot)?.stage === 'failed');
        return hasFailed || phase !== 'leaving' ? [{ pod, hasFailed }] : [];
      }),
  );
}
