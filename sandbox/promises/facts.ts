import {
  CSI_NODES,
  NAMESPACES,
  NODE_CLAIMS,
  NODES,
  PODS,
  STORAGE_CLASSES,
  VOLUME_CLAIMS,
  VOLUMES,
} from '../../functions/adapters/kube/kinds.ts';
import { conditionOf } from '../../shared/model/conditions.ts';
import { parseDurationMs, SECOND_MS } from '../../shared/model/duration.ts';
import type { Node, Pod } from '../../shared/model/kube.ts';
import { ANNOTATION, TAG, TAINT } from '../../shared/model/names.ts';
import type { NodeClaim } from '../../shared/model/node-claim.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import type { ClusterView } from '../scheduler/filters.ts';
import type { Call } from '../stack/calls.ts';
import type { Outside, SeenInstance } from './check.ts';

export function isAlive(instance: SeenInstance): boolean {
  return instance.state !== 'shutting-down' && instance.state !== 'terminated';
}

export function isOurs(instance: SeenInstance, clusterName: string): boolean {
  return instance.tags[TAG.cluster(clusterName)] === 'owned' && instance.tags[TAG.claimUid] !== undefined;
}

/** A claim that was made anew for a running instance names it, and the instance's tag still names the old claim. */
export function isClaimFor(claim: NodeClaim, instance: SeenInstance): boolean {
  return (
    claim.metadata.uid === instance.tags[TAG.claimUid] ||
    (claim.status?.providerID ?? claim.metadata.annotations?.[ANNOTATION.launch] ?? '').includes(`/${instance.id}`)
  );
}

export function claimOfInstance(outside: Outside, instance: SeenInstance): NodeClaim | undefined {
  return outside.objects(NODE_CLAIMS).find((claim) => isClaimFor(claim, instance));
}

export function instanceOfClaim(outside: Outside, claim: NodeClaim): SeenInstance | undefined {
  const id = claim.status?.providerID?.split('/').at(-1);
  return outside.instances().findLast((instance) => (id ? instance.id === id : isClaimFor(claim, instance)));
}

/** Tells whether an instance has a claim, faster than asking for each. */
export function claimedTest(outside: Outside): (instance: SeenInstance) => boolean {
  const claims = outside.objects(NODE_CLAIMS);
  const uids = new Set(claims.map((claim) => claim.metadata.uid));
  return (instance) => uids.has(instance.tags[TAG.claimUid]) || claims.some((claim) => isClaimFor(claim, instance));
}

export function instanceIdOf(node: Node | undefined): string | undefined {
  return node?.spec?.providerID?.split('/').at(-1);
}

export function nodeOfInstance(outside: Outside, instance: SeenInstance | undefined): Node | undefined {
  return instance && outside.objects(NODES).find((node) => node.spec?.providerID?.endsWith(instance.id));
}

export function instanceOfNode(outside: Outside, node: Node | undefined): SeenInstance | undefined {
  const id = instanceIdOf(node);
  return outside.instances().findLast((instance) => instance.id === id);
}

export function nodeNamed(outside: Outside, name: string | undefined): Node | undefined {
  return outside.objects(NODES).find((node) => node.metadata.name === name);
}

export function podOfCall(outside: Outside, { name, namespace }: Call): Pod | undefined {
  return outside.objects(PODS).find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
}

export function podsOn(outside: Outside, node: Node | undefined): Pod[] {
  return node ? outside.objects(PODS).filter((pod) => pod.spec.nodeName === node.metadata.name) : [];
}

/** The instances that an EC2 call names. */
export function instancesOfCall(outside: Outside, call: Call): SeenInstance[] {
  const { InstanceIds, Resources } = call.input as { InstanceIds?: string[]; Resources?: string[] };
  const ids = InstanceIds ?? Resources ?? [];
  return outside.instances().filter((instance) => ids.includes(instance.id));
}

export function hasTaint(node: Node, key: string): boolean {
  return node.spec?.taints?.some((taint) => taint.key === key) ?? false;
}

export function isNodeLeaving(node: Node): boolean {
  return isDeleting(node) || hasTaint(node, TAINT.disrupted);
}

export function isInterrupted(claim: NodeClaim): boolean {
  return claim.metadata.annotations?.[ANNOTATION.interruptedAt] !== undefined;
}

export function isClaimLeaving(claim: NodeClaim): boolean {
  return isDeleting(claim) || isInterrupted(claim) || voluntaryReason(claim) !== undefined;
}

export function voluntaryReason(claim: NodeClaim | undefined): string | undefined {
  const condition = conditionOf(claim, 'DisruptionReason');
  return condition?.status === 'True' && condition.reason !== 'Expired' ? condition.reason : undefined;
}

/** Whether the pod must go now if it is to have its grace period before the claim's own runs out. */
export function isOutOfTime(outside: Outside, claim: NodeClaim, pod: Pod): boolean {
  const { deletionTimestamp = '', annotations } = claim.metadata;
  const graceEndsAtMs = Date.parse(deletionTimestamp) + parseDurationMs(claim.spec.terminationGracePeriod ?? 'Never');
  // A forceful deletion, such as a repair, may set an earlier deadline. A voluntary one may not.
  const forcedAtMs = voluntaryReason(claim)
    ? Infinity
    : Date.parse(annotations?.[ANNOTATION.terminationDeadline] ?? '');
  const podEndsAtMs = outside.now() + (pod.spec.terminationGracePeriodSeconds ?? 30) * SECOND_MS;
  return podEndsAtMs >= graceEndsAtMs || podEndsAtMs >= forcedAtMs;
}

export function withoutOurCordon(node: Node): Node {
  if (node.metadata.annotations?.[ANNOTATION.cordon] === undefined) return node;
  const taints = node.spec?.taints?.filter((taint) => taint.key !== TAINT.cordon);
  return { ...node, spec: { ...node.spec, unschedulable: false, taints } };
}

/** The cluster as the scheduler would see it, had we released every node that we hold. */
export function schedulerView(outside: Outside): ClusterView {
  return {
    nodes: outside.objects(NODES).map(withoutOurCordon),
    pods: outside.objects(PODS),
    namespaces: outside.objects(NAMESPACES),
    persistentVolumeClaims: outside.objects(VOLUME_CLAIMS),
    persistentVolumes: outside.objects(VOLUMES),
    storageClasses: outside.objects(STORAGE_CLASSES),
    csiNodes: outside.objects(CSI_NODES),
  };
}
