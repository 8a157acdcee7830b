// When a Deployment's only pod gets its successor first, and how far that has come.
import { conditionOf } from '../../model/conditions.ts';
import { MINUTE_MS, SECOND_MS, timestamp } from '../../model/duration.ts';
import type { Deployment, Labels, Pod } from '../../model/kube.ts';
import { ANNOTATION, LABEL, TAINT } from '../../model/names.ts';
import { isDeleting, isReady, isWorkloadPod, keyOf, namespaceOf } from '../../model/pods.ts';
import { tolerates } from '../../model/selectors.ts';
import { isReplicated, workloadOf } from '../../model/workloads.ts';
import { isWide } from '../../scheduling/binding.ts';
import { podInfoOf } from '../../scheduling/pod-info.ts';
import { selects } from '../../scheduling/pod-selector.ts';
import type { ClusterObjects, Machine, Snapshot } from '../../snapshot/types.ts';
import { leavingNodesOf, replicasOf } from '../replicas.ts';
import { deploymentNameOf, isSurged, SURGED, surgeRecordOf } from './record.ts';

/** A ReplicaSet acts at once, unless a quota or a webhook refuses the pod, or it no longer wants one. */
const CREATION_MS = MINUTE_MS;
const READINESS_MS = 10 * MINUTE_MS;
/** Longer than a move. A pod that is out of its ReplicaSet misses its Deployment's rollouts. */
const LONGEST_MS = 20 * MINUTE_MS;
/** Between two tries in one drain. */
const REST_MS = 10 * MINUTE_MS;
const SHARED_MODES = ['ReadWriteMany', 'ReadOnlyMany'];

/** By "namespace/name". They are read only for the pods of a node that is going. */
export type Deployments = ReadonlyMap<string, Deployment>;

/** `due`: take the pod out. `over`: its successor is Ready. `barred`: it cannot surge, whereas `failed` has tried. */
export type Surge = { stage: 'due' | 'over' } | { stage: 'waiting' | 'barred' | 'failed'; reason: string };

/** A value that cannot be read asks too: its author meant something by it. */
export function asksToSurge({ metadata }: { metadata?: Partial<Pod['metadata']> }): boolean {
  return (metadata?.annotations?.[ANNOTATION.surge] ?? 'false') !== 'false';
}

export function deploymentKeyOf(pod: Pod): string {
  return `${namespaceOf(pod)}/${deploymentNameOf(pod)}`;
}

/** Undefined for a pod that moves as any other: one that does not ask, serves nobody, or has other replicas. */
export function surgeOf(pod: Pod, snapshot: Snapshot, deployments?: Deployments): Surge | undefined {
  if (isDeleting(pod)) return undefined;
  if (isSurged(pod)) return progressOf(pod, snapshot, deployments?.get(deploymentKeyOf(pod)));
  if (!asksToSurge(pod) || !isWorkloadPod(pod) || !isReady(pod)) return undefined;
  const retryAtMs = (surgeRecordOf(pod).failedAtMs ?? -Infinity) + REST_MS;
  if (retryAtMs > snapshot.nowMs)
    return { stage: 'failed', reason: `pod ${keyOf(pod)} failed to surge, and rests until ${timestamp(retryAtMs)}` };
  if (isReplicated(replicasOf(workloadOf(pod), snapshot.objects).all)) return undefined;
  const obstacle =
    (snapshot.policy.surgePods ? undefined : 'Dovetail has no right to change pods; deploy it with surgePods: true') ??
    (deploymentNameOf(pod) ? undefined : 'it does not belong to a Deployment') ??
    podObstacle(pod, snapshot.objects) ??
    (deployments && deploymentObstacle(deployments.get(deploymentKeyOf(pod))));
  return obstacle
    ? { stage: 'barred', reason: `pod ${keyOf(pod)} has ${ANNOTATION.surge}, but ${obstacle}` }
    : { stage: 'due' };
}

/** Why two such pods could not run side by side. */
export function podObstacle(
  pod: Pod,
  objects: Pick<ClusterObjects, 'persistentVolumeClaims' | 'namespaces'>,
): string | undefined {
  const value = pod.metadata.annotations?.[ANNOTATION.surge];
  if (value !== 'true') return `${JSON.stringify(value)} is not "true" or "false"`;
  const volume = pod.spec.volumes?.find(({ persistentVolumeClaim, awsElasticBlockStore }) => {
    const key = persistentVolumeClaim && `${namespaceOf(pod)}/${persistentVolumeClaim.claimName}`;
    const claim = key ? objects.persistentVolumeClaims.find((each) => keyOf(each) === key) : undefined;
    return awsElasticBlockStore || (claim && !claim.spec.accessModes?.some((mode) => SHARED_MODES.includes(mode)));
  });
  if (volume) return `its volume ${volume.name} attaches to one node at a time`;
  if (tolerates(pod.spec.tolerations, { key: TAINT.disrupted, effect: 'NoSchedule' }))
    return `it tolerates the taint ${TAINT.disrupted}, so its successor could land on the same node`;
  const labelsOf = (name: string): Labels => ({
    ...objects.namespaces.find(({ metadata }) => metadata.name === name)?.metadata.labels,
    'kubernetes.io/metadata.name': name,
  });
  const { antiAffinities, spreads } = podInfoOf(pod).required;
  const term = antiAffinities.find((each) => isWide(each) && selects(each.selector, pod, labelsOf));
  if (term) return `its anti-affinity would keep its successor out of its ${term.key}`;
  // Room is planned as if the pod had gone, whereas the scheduler still counts it.
  const labels = { ...pod.metadata.labels, [LABEL.podTemplateHash]: SURGED };
  const surged = { ...pod, metadata: { ...pod.metadata, labels } };
  const spread = spreads.find((each) => isWide(each) && each.maxSkew === 1 && selects(each.selector, surged, labelsOf));
  return (
    spread &&
    `its spread over ${spread.key} would count it against its successor, unless given matchLabelKeys: [${LABEL.podTemplateHash}]`
  );
}

export function deploymentObstacle(deployment: Deployment | undefined): string | undefined {
  if (!deployment) return 'its Deployment is gone';
  if ((deployment.spec.minReadySeconds ?? 0) * SECOND_MS >= READINESS_MS)
    return "its Deployment's minReadySeconds is 10 minutes or more, which no move waits for";
  return deployment.spec.strategy?.type === 'Recreate'
    ? "its Deployment's strategy is Recreate, which forbids two pods at once"
    : undefined;
}

/** Any pod of the Deployment will do, so a rollout or a scale-up meanwhile only helps. */
function progressOf(pod: Pod, snapshot: Snapshot, deployment: Deployment | undefined): Surge {
  const { all, ready } = replicasOf(`Deployment ${deploymentKeyOf(pod)}`, snapshot.objects);
  const steadyMs = (deployment?.spec.minReadySeconds ?? 0) * SECOND_MS;
  const serving = ready.filter(({ spec }) => !leavingNodesOf(snapshot).has(spec.nodeName ?? ''));
  const isAvailable = (successor: Pod): boolean =>
    steadyMs === 0 || Date.parse(conditionOf(successor, 'Ready')?.lastTransitionTime ?? '') + steadyMs < snapshot.nowMs;
  if (serving.some(isAvailable)) return { stage: 'over' };
  const elapsedMs = elapsedMsOf(pod, snapshot);
  if (elapsedMs > CREATION_MS && all.every(isDeleting))
    return {
      stage: 'failed',
      reason: `pod ${keyOf(pod)} got no successor; its Deployment was scaled to zero, or a quota or a webhook refuses the pod`,
    };
  return elapsedMs > READINESS_MS && serving.length === 0
    ? { stage: 'failed', reason: `the successor of pod ${keyOf(pod)} was not Ready within 10 minutes` }
    : { stage: 'waiting', reason: `pod ${keyOf(pod)} serves until its successor is Ready` };
}

function elapsedMsOf(pod: Pod, { nowMs }: Snapshot): number {
  return nowMs - (Number(surgeRecordOf(pod).startedAtMs) || 0);
}

/** Whether the pod will have a Ready successor by the time that it is evicted. */
export function willSurge(pod: Pod, snapshot: Snapshot): boolean {
  return isSurged(pod) || surgeOf(pod, snapshot)?.stage === 'due';
}

/** A pod that asks to surge and cannot keeps its node, rather than going down. */
export function surgeRefusal(snapshot: Snapshot, { pods }: Machine): string | undefined {
  for (const pod of pods) {
    const surge = surgeOf(pod, snapshot);
    if (surge?.stage === 'barred') return surge.reason;
  }
  return undefined;
}

/** For `dovetail explain`. */
export function describeSurge(pod: Pod, snapshot: Snapshot): string | undefined {
  const surge = surgeOf(pod, snapshot);
  if (!surge || 'reason' in surge) return surge?.reason;
  return `pod ${keyOf(pod)} ${surge.stage === 'due' ? 'gets a Ready successor before it goes' : 'has a Ready successor'}`;
}

/** For the detail of a move that removes these machines. */
export function withSurgeNote(detail: string, snapshot: Snapshot, machines: readonly Machine[]): string {
  const [first, ...others] = machines.flatMap(({ pods }) => pods.filter((pod) => willSurge(pod, snapshot)));
  if (!first) return detail;
  return `${detail}; a successor starts first for pod ${keyOf(first)}${others.length > 0 ? ` and ${others.length} more` : ''}`;
}

/** Surged pods to put back: their move is off, or their drain has got nowhere. A move in flight sees to its own. */
export function straySurges(snapshot: Snapshot): { pod: Pod; hasFailed: boolean }[] {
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
