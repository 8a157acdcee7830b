import type { Blocker } from '../../../shared/guards/blocker.ts';
import {
  asksToSurge,
  type Deployments,
  deploymentKeyOf,
  servesAlone,
  surgeOf,
} from '../../../shared/guards/surge/progress.ts';
import { deploymentNameOf, isSurged, surgeStart, surgeUndoing } from '../../../shared/guards/surge/record.ts';
import { unableNote } from '../../../shared/guards/surge/unable.ts';
import type { NodeClaim } from '../../../shared/model/karpenter.ts';
import type { Deployment, Pod } from '../../../shared/model/kube.ts';
import { keyOf } from '../../../shared/model/pods.ts';
import type { Snapshot } from '../../../shared/snapshot/types.ts';
import type { Clock } from '../../ports.ts';
import { forEachLimited } from '../concurrency.ts';
import { errorMessage } from '../retry.ts';
import { hasStatus, isDeadWebhook, type KubeClient, type Patch } from './client.ts';
import { normal, recordEvent, warning } from './events.ts';
import { kind, NODE_CLAIMS, PODS } from './kinds.ts';
import { podsOnNode } from './pods.ts';

const DEPLOYMENTS = kind<Deployment>('apps/v1', 'Deployment', 'deployments');
const CONCURRENT_READS = 8;

/** The Deployments of those pods that may surge. */
export async function readDeployments(
  kube: KubeClient,
  snapshot: Snapshot,
  pods: readonly Pod[],
): Promise<Deployments> {
  const found = new Map<string, Deployment>();
  const lone = pods.filter((pod) => surgeOf(pod, snapshot) || servesAlone(pod, snapshot));
  await forEachLimited(
    [...new Map(lone.map((pod) => [deploymentKeyOf(pod), pod]))],
    CONCURRENT_READS,
    async ([key, pod]) => {
      const name = deploymentNameOf(pod);
      const deployment = name && (await kube.get(DEPLOYMENTS, { name, namespace: pod.metadata.namespace }));
      if (deployment) found.set(key, deployment);
    },
  );
  return found;
}

/** Gives a blocker when RBAC or an admission policy refuses, which no retry would change. */
export async function startSurge(
  kube: KubeClient,
  claim: NodeClaim | undefined,
  pod: Pod,
  nowMs: number,
): Promise<Blocker | undefined> {
  try {
    const changed = await change(kube, pod, (current) => surgeStart(current, nowMs));
    if (!changed || !isSurged(changed)) return undefined;
  } catch (error) {
    if (!hasStatus(error, 400, 403, 422) && !isDeadWebhook(error)) throw error;
    // A webhook that is down would refuse the replacement pod too, so that is no time to evict.
    if (!asksToSurge(pod) && !isDeadWebhook(error)) await giveUpSurge(kube, claim, pod, nowMs);
    return { kind: 'surge-refused', pod: keyOf(pod), cause: errorMessage(error) };
  }
  const message = `Node ${pod.spec.nodeName} is being removed. This pod serves until its replacement is Ready`;
  await recordEvent(kube, nowMs, PODS, pod, normal('Surging', message));
  return undefined;
}

/** `hasFailed` leaves a mark, so that a drain does not try again at once. */
export async function undoSurge(kube: KubeClient, pod: Pod, nowMs: number, hasFailed = false): Promise<void> {
  const changed = await change(kube, pod, (current) => surgeUndoing(current, hasFailed ? nowMs : undefined));
  if (!changed || isSurged(changed)) return;
  const message = `It is back in its ReplicaSet, as ${hasFailed ? 'no replacement pod took over' : 'its node stays'}`;
  await recordEvent(kube, nowMs, PODS, pod, warning('SurgeUndone', message));
}

/** Lets a pod that did not ask to surge move as any other. The note comes first, or the surge could start again. */
export async function giveUpSurge(
  kube: KubeClient,
  claim: NodeClaim | undefined,
  pod: Pod,
  nowMs: number,
): Promise<void> {
  if (claim) await kube.update(NODE_CLAIMS, claim, (current) => unableNote(current, pod, nowMs));
  if (isSurged(pod)) await undoSurge(kube, pod, nowMs);
}

export async function undoSurgesOn(kube: KubeClient, clock: Clock, nodeName: string): Promise<void> {
  for (const pod of await podsOnNode(kube, nodeName)) if (isSurged(pod)) await undoSurge(kube, pod, clock.now());
}

/** A patch replaces the owners whole, so it is made from the stored pod and not from a snapshot's. */
async function change(kube: KubeClient, pod: Pod, patch: (pod: Pod) => Patch | undefined): Promise<Pod | undefined> {
  const stored = await kube.get(PODS, pod.metadata);
  return stored && stored.metadata.uid === pod.metadata.uid ? kube.update(PODS, stored, patch) : undefined;
}
