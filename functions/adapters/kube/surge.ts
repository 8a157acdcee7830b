import type { Blocker } from '../../../shared/guards/blocker.ts';
import { asksToSurge, type Deployments, deploymentKeyOf } from '../../../shared/guards/surge/progress.ts';
import { deploymentNameOf, isSurged, surgeStart, surgeUndoing } from '../../../shared/guards/surge/record.ts';
import type { Deployment, Pod } from '../../../shared/model/kube.ts';
import { keyOf } from '../../../shared/model/pods.ts';
import type { Clock } from '../../ports.ts';
import { forEachLimited } from '../concurrency.ts';
import { errorMessage } from '../retry.ts';
import { hasStatus, isDeadWebhook, type KubeClient, type Patch } from './client.ts';
import { normal, recordEvent, warning } from './events.ts';
import { kind, PODS } from './kinds.ts';
import { podsOnNode } from './pods.ts';

const DEPLOYMENTS = kind<Deployment>('apps/v1', 'Deployment', 'deployments');
const CONCURRENT_READS = 8;

/** The Deployments of those pods that ask to surge. */
export async function readDeployments(kube: KubeClient, pods: readonly Pod[]): Promise<Deployments> {
  const found = new Map<string, Deployment>();
  const asking = new Map(pods.filter(asksToSurge).map((pod) => [deploymentKeyOf(pod), pod]));
  await forEachLimited([...asking], CONCURRENT_READS, async ([key, pod]) => {
    const name = deploymentNameOf(pod);
    const deployment = name && (await kube.get(DEPLOYMENTS, { name, namespace: pod.metadata.namespace }));
    if (deployment) found.set(key, deployment);
  });
  return found;
}

/** Gives a blocker when RBAC or an admission policy refuses, which no retry would change. */
export async function startSurge(kube: KubeClient, pod: Pod, nowMs: number): Promise<Blocker | undefined> {
  try {
    const changed = await change(kube, pod, (current) => surgeStart(current, nowMs));
    if (!changed || !isSurged(changed)) return undefined;
  } catch (error) {
    if (!hasStatus(error, 400, 403, 422) && !isDeadWebhook(error)) throw error;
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

export async function undoSurgesOn(kube: KubeClient, clock: Clock, nodeName: string): Promise<void> {
  for (const pod of await podsOnNode(kube, nodeName)) if (isSurged(pod)) await undoSurge(kube, pod, clock.now());
}

/** A patch replaces the owners whole, so it is made from the stored pod and not from a snapshot's. */
async function change(kube: KubeClient, pod: Pod, patch: (pod: Pod) => Patch | undefined): Promise<Pod | undefined> {
  const stored = await kube.get(PODS, pod.metadata);
  return stored && stored.metadata.uid === pod.metadata.uid ? kube.update(PODS, stored, patch) : undefined;
}
