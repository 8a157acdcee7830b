// A stand-in for kube-scheduler. It does not preempt, allocate resource claims, or bind claims to ready-made volumes.
import type { Patch } from '../../functions/adapters/kube/client.ts';
import { hasStatus } from '../../functions/adapters/kube/client.ts';
import {
  CSI_NODES,
  type Kind,
  NAMESPACES,
  NODES,
  PODS,
  pathOf,
  STORAGE_CLASSES,
  VOLUME_ATTACHMENTS,
  VOLUME_CLAIMS,
  VOLUMES,
} from '../../functions/adapters/kube/kinds.ts';
import type { KubeObject, Node, PersistentVolumeClaim, Pod } from '../../shared/model/kube.ts';
import { Agent, type AgentOptions } from '../client/agent.ts';
import { conditionPatch } from '../client/conditions.ts';
import { keyOf } from '../client/informer.ts';
import { requiredTerms } from './affinity.ts';
import { type Choice, hostChooser } from './chooser.ts';
import { hasEnded, idOf } from './matching.ts';
import { type Group, PendingQueue } from './queue.ts';
import { podRequests } from './requests.ts';
import { ClusterState } from './state.ts';
import { claimIdsOf, SELECTED_NODE } from './volumes.ts';

/** Ten pods every 100 ms: about the real one's pace, so that others can act while it works through a backlog. */
const PODS_PER_BATCH = 10;
const BATCH_MS = 100;
/** How long a change takes to reach the scheduler. */
const REACTION_MS = 10;
const VOLUME_POLL_MS = 1000;
const VOLUME_TIMEOUT_MS = 600_000;

export async function startScheduler(options: AgentOptions): Promise<void> {
  await new Scheduler(options).start();
}

class Scheduler {
  private readonly agent: Agent;
  private readonly state = new ClusterState();
  private readonly queue = new PendingQueue(() => this.wake());
  private readonly choose: (pod: Pod) => Choice;
  /** Pods that count on a node although the API server has not yet shown them bound. */
  private readonly assumed = new Map<string, Pod>();
  private phase: 'starting' | 'idle' | 'busy' = 'starting';
  private backoff: AbortController | undefined;

  constructor(options: AgentOptions) {
    this.agent = new Agent(options);
    this.choose = hostChooser(this.state, options.random);
  }

  async start(): Promise<void> {
    const { state } = this;
    const usesStorage = (group: Group): boolean => group.usesStorage;
    await this.mirror(VOLUME_CLAIMS, state.claims, usesStorage);
    await this.mirror(VOLUMES, state.volumes, usesStorage);
    await this.mirror(STORAGE_CLASSES, state.storageClasses, usesStorage);
    await this.mirror(CSI_NODES, state.csiNodes, usesStorage);
    await this.mirror(VOLUME_ATTACHMENTS, state.attachments, usesStorage);
    await this.mirror(NAMESPACES, state.namespaces, () => true);
    await this.agent.inform(NODES, (before, after) => this.onNode(before, after));
    await this.agent.inform(PODS, (before, after) => this.onPod(before, after));
    this.phase = 'idle';
    this.wake();
  }

  private async mirror<T extends KubeObject>(
    kind: Kind<T>,
    index: Map<string, T>,
    mayNowFit: (group: Group) => boolean,
  ): Promise<void> {
    await this.agent.inform(kind, (before, after) => {
      if (after) index.set(keyOf(after), after);
      else if (before) index.delete(keyOf(before));
      // A host's cached affinity counts depend on the labels of namespaces.
      if (kind === NAMESPACES) for (const host of this.state.hosts.values()) host.clearCache();
      this.queue.retry(mayNowFit);
    });
  }

  private onNode(before: Node | undefined, after: Node | undefined): void {
    if (!after) {
      this.state.hosts.delete(before?.metadata.name ?? '');
      this.queue.retry();
      return;
    }
    const host = this.state.setNode(after);
    if (before && nodeFingerprint(before) === nodeFingerprint(after)) return;
    this.queue.retryOn(host);
    const isRelabelled = before && JSON.stringify(before.metadata.labels) !== JSON.stringify(after.metadata.labels);
    this.queue.retry((group) => isRelabelled || group.dependsOnOtherPods);
  }

  private onPod(before: Pod | undefined, after: Pod | undefined): void {
    const id = idOf((after ?? before) as Pod);
    if (after && isOursToPlace(after)) {
      if (this.assumed.has(id)) this.assumed.set(id, after);
      else this.queue.put(after);
      return;
    }
    this.assumed.delete(id);
    this.queue.remove(id);
    this.move(id, after?.spec.nodeName && !hasEnded(after) ? after : undefined);
  }

  /** Records where a pod is now, if anywhere, and wakes the pods that this may help. */
  private move(id: string, pod: Pod | undefined): void {
    const before = this.state.placedPod(id);
    if (pod?.spec.nodeName) this.state.place(pod, pod.spec.nodeName);
    else this.state.remove(id);
    if (podFingerprint(before) === podFingerprint(pod)) return;
    const left = this.state.hosts.get(before?.spec.nodeName ?? '');
    if (left) this.queue.retryOn(left);
    const hadAntiAffinity = before !== undefined && requiredTerms(before, 'podAntiAffinity').length > 0;
    this.queue.retry(
      (group) => hadAntiAffinity || group.dependsOnOtherPods || (left !== undefined && group.usesStorage),
    );
  }

  private wake(): void {
    this.backoff?.abort();
    if (this.phase !== 'idle') return;
    this.phase = 'busy';
    this.agent.spawn(() => this.work());
  }

  private async work(): Promise<void> {
    for (let dueMs = this.queue.nextDueMs(); dueMs < Infinity; dueMs = this.queue.nextDueMs()) {
      if (dueMs > this.agent.now()) {
        this.backoff = new AbortController();
        await this.agent.sleep(dueMs - this.agent.now(), this.backoff);
        this.backoff = undefined;
      }
      await this.agent.sleep(REACTION_MS);
      if ((await this.scheduleBatch()) === PODS_PER_BATCH) await this.agent.sleep(BATCH_MS - REACTION_MS);
    }
    this.phase = 'idle';
  }

  private async scheduleBatch(): Promise<number> {
    let placed = 0;
    while (placed < PODS_PER_BATCH) {
      const next = this.queue.next(this.agent.now());
      if (!next) break;
      const choice = this.choose(next.pod);
      if ('refusal' in choice) {
        await this.refuse(next.group, choice.refusal);
      } else {
        this.assume(next.pod, choice.nodeName);
        placed++;
      }
    }
    return placed;
  }

  /** Unlike kube-scheduler, this keeps the first message, because rewriting it costs a write for each pod and node. */
  private async refuse(group: Group, message: string): Promise<void> {
    const nowMs = this.agent.now();
    this.queue.markUnschedulable(group, nowMs);
    const change = { type: 'PodScheduled', status: 'False' as const, reason: 'Unschedulable', message };
    const needsMark = (pod: Pod): boolean =>
      !pod.spec.nodeName && !pod.status?.conditions?.some(({ reason }) => reason === change.reason);
    const mark = (pod: Pod): Patch | undefined => (needsMark(pod) ? conditionPatch(pod, change, nowMs) : undefined);
    for (const { pod } of [...group.pods.values()])
      if (needsMark(pod)) await this.agent.update(PODS, pod, mark, 'status');
  }

  private assume(pod: Pod, nodeName: string): void {
    const id = idOf(pod);
    this.queue.remove(id);
    this.assumed.set(id, pod);
    this.move(id, { ...pod, spec: { ...pod.spec, nodeName } });
    this.agent.spawn(async () => {
      if ((await this.awaitVolumes(pod, nodeName)) && (await this.bind(pod, nodeName))) return;
      await this.agent.sleep(VOLUME_POLL_MS);
      const latest = this.stillAssumed(pod);
      if (!latest) return;
      this.assumed.delete(id);
      this.move(id, undefined);
      this.queue.put(latest);
    });
  }

  private stillAssumed(pod: Pod): Pod | undefined {
    const latest = this.assumed.get(idOf(pod));
    return latest?.metadata.uid === pod.metadata.uid ? latest : undefined;
  }

  /** A provisioner makes the volume once its claim names a node, and takes the name away if it cannot. */
  private async awaitVolumes(pod: Pod, nodeName: string): Promise<boolean> {
    const unbound = (): (PersistentVolumeClaim | undefined)[] =>
      claimIdsOf(pod)
        .map((id) => this.state.claims.get(id))
        .filter((claim) => !claim?.spec.volumeName);
    const patch = { metadata: { annotations: { [SELECTED_NODE]: nodeName } } };
    for (const claim of unbound()) if (claim) await this.agent.kube.patch(VOLUME_CLAIMS, claim.metadata, patch);
    const deadlineMs = this.agent.now() + VOLUME_TIMEOUT_MS;
    while (unbound().length > 0) {
      await this.agent.sleep(VOLUME_POLL_MS);
      if (!this.stillAssumed(pod) || !this.state.hosts.has(nodeName) || this.agent.now() > deadlineMs) return false;
      if (unbound().some((claim) => claim?.metadata.annotations?.[SELECTED_NODE] !== nodeName)) return false;
    }
    return true;
  }

  private async bind({ metadata }: Pod, nodeName: string): Promise<boolean> {
    const body = {
      apiVersion: 'v1',
      kind: 'Binding',
      metadata: { name: metadata.name, namespace: metadata.namespace, uid: metadata.uid },
      target: { apiVersion: 'v1', kind: 'Node', name: nodeName },
    };
    try {
      await this.agent.kube.call({ method: 'POST', path: pathOf(PODS, metadata, 'binding'), body });
      return true;
    } catch (error) {
      // The pod or its namespace is going, or someone else bound it first.
      if (hasStatus(error, 403, 404, 409)) return false;
      throw error;
    }
  }
}

function isOursToPlace(pod: Pod): boolean {
  const { nodeName, schedulerName = 'default-scheduler', schedulingGates } = pod.spec;
  const isWaiting = !nodeName && !pod.metadata.deletionTimestamp && !hasEnded(pod);
  return isWaiting && schedulerName === 'default-scheduler' && !schedulingGates?.length;
}

function nodeFingerprint({ metadata, spec, status }: Node): string {
  return JSON.stringify([metadata.labels, spec, status?.allocatable]);
}

function podFingerprint(pod: Pod | undefined): string {
  return JSON.stringify(
    pod && [pod.spec.nodeName, pod.metadata.labels, pod.metadata.deletionTimestamp, podRequests(pod)],
  );
}
