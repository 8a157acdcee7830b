// The writes that take a node through its life. Each is a merge patch, or undefined when there is nothing to do.

import { withAliases } from '../catalog/labels.ts';
import { type CordonRecord, cordonOf } from '../model/claim-records.ts';
import { pickEntries } from '../model/collections.ts';
import { isTrue } from '../model/conditions.ts';
import { MINUTE_MS, timestamp } from '../model/duration.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import type { KubeObject, Node, Taint } from '../model/kube.ts';
import { ANNOTATION, FINALIZER, LABEL, PLACEMENT_TAINTS, TAINT } from '../model/names.ts';
import { isDeleting } from '../model/pods.ts';
import { hasLeavingTaint, hasTaint, isLeavingTaint, withLeavingTaint } from '../snapshot/machines.ts';

type Patch = Record<string, Record<string, unknown>>;

/** Long enough to outlast a restart of the workflow that renews it. */
export const CORDON_MS = 5 * MINUTE_MS;

const RECORDS: ReadonlySet<string> = new Set(
  Object.values(ANNOTATION).filter((name) => name !== ANNOTATION.doNotDisrupt),
);

function taintsWithout(node: Node, key: string): Taint[] {
  return (node.spec?.taints ?? []).filter((taint) => taint.key !== key);
}

function cordonText(claimName: string, nowMs: number): string {
  return JSON.stringify({ version: 1, claim: claimName, until: timestamp(nowMs + CORDON_MS) } satisfies CordonRecord);
}

/** One write swaps the unregistered taint for our cordon, so that the scheduler never finds the node open. */
export function registration(
  node: Node,
  claim: NodeClaim,
  options: { cordon: boolean; nowMs: number },
): Patch | undefined {
  const finalizers = node.metadata.finalizers ?? [];
  if (node.metadata.labels?.[LABEL.registered] === 'true' || isDeleting(node)) return undefined;
  // A cordon that is there already is someone else's, and must not be lifted with ours.
  const cordons = options.cordon && !node.spec?.unschedulable;
  return {
    metadata: {
      labels: { ...withAliases(claim.metadata.labels ?? {}), [LABEL.registered]: 'true' },
      annotations: {
        ...pickEntries(claim.metadata.annotations ?? {}, (_, name) => !RECORDS.has(name)),
        ...(cordons && { [ANNOTATION.cordon]: cordonText(claim.metadata.name, options.nowMs) }),
      },
      finalizers: [...new Set([...finalizers, FINALIZER])],
    },
    spec: {
      taints: [...taintsWithout(node, TAINT.unregistered), ...missingTaints(node, claim)],
      ...(cordons && { unschedulable: true }),
    },
  };
}

/** A custom image may boot without them. On a Ready node, a start-up taint that is absent has been removed already. */
function missingTaints(node: Node, { spec }: NodeClaim): Taint[] {
  const wanted = [...(spec.taints ?? []), ...(isTrue(node, 'Ready') ? [] : (spec.startupTaints ?? []))];
  return wanted.filter(
    ({ key, effect }) => !node.spec?.taints?.some((has) => has.key === key && has.effect === effect),
  );
}

export function cordonRenewal(node: Node, nowMs: number): Patch | undefined {
  const cordon = cordonOf(node);
  if (!cordon || Date.parse(cordon.until) - nowMs > CORDON_MS / 2) return undefined;
  return { metadata: { annotations: { [ANNOTATION.cordon]: cordonText(cordon.claim, nowMs) } } };
}

export function uncordon(node: Node): Patch | undefined {
  if (node.metadata.annotations?.[ANNOTATION.cordon] === undefined) return undefined;
  return {
    metadata: { annotations: { [ANNOTATION.cordon]: null } },
    spec: { unschedulable: null, taints: taintsWithout(node, TAINT.cordon) },
  };
}

export function disruptionTaint(node: Node): Patch | undefined {
  return hasTaint(node, TAINT.leaving) ? undefined : { spec: { taints: withLeavingTaint(node.spec?.taints ?? []) } };
}

export function disruptionUntaint(node: Node): Patch | undefined {
  const taints = node.spec?.taints?.filter((taint) => !isLeavingTaint(taint));
  return hasLeavingTaint(node) ? { spec: { taints } } : undefined;
}

export function leavingUntaint(node: Node): Patch | undefined {
  return hasTaint(node, TAINT.leaving) ? { spec: { taints: taintsWithout(node, TAINT.leaving) } } : undefined;
}

/** By key, the effect that a node's taint is to have. A key with no effect is lifted, and one that is left out stays as it is. */
export type WantedTaints = ReadonlyMap<string, Taint['effect'] | undefined>;

export function taintChange(node: Node, wanted: WantedTaints): Patch | undefined {
  const taints = node.spec?.taints ?? [];
  if ([...wanted].every(([key, effect]) => taints.find((taint) => taint.key === key)?.effect === effect))
    return undefined;
  const added = [...wanted].flatMap(([key, effect]) => (effect ? { key, effect } : []));
  return { spec: { taints: [...taints.filter(({ key }) => !wanted.has(key)), ...added] } };
}

export function placementUntaint(node: Node): Patch | undefined {
  return taintChange(node, new Map(PLACEMENT_TAINTS.map((key) => [key, undefined])));
}

/** The patches that lift the marks which nobody else makes, or lifts. */
export const OWN_MARKS = [uncordon, leavingUntaint, placementUntaint];

/** Load balancer controllers obey the label. Karpenter's taint also tells the EBS CSI driver that the node is drained. */
export function loadBalancerExit(node: Node, drainedAtMs?: number): Patch | undefined {
  const isExcluded = node.metadata.labels?.[LABEL.excludeFromLoadBalancers] !== undefined;
  if (isExcluded && hasTaint(node, TAINT.disrupted)) return undefined;
  const spec = { taints: [...taintsWithout(node, TAINT.disrupted), { key: TAINT.disrupted, effect: 'NoSchedule' }] };
  if (isExcluded) return { spec };
  const annotations = { [ANNOTATION.connectionsDrainedAt]: drainedAtMs ? timestamp(drainedAtMs) : null };
  return { spec, metadata: { labels: { [LABEL.excludeFromLoadBalancers]: 'karpenter' }, annotations } };
}

/** Undoes all of `loadBalancerExit` but its taint. */
export function loadBalancerReturn({ metadata }: Node): Patch | undefined {
  if (metadata.labels?.[LABEL.excludeFromLoadBalancers] !== 'karpenter') return undefined;
  const annotations = { [ANNOTATION.connectionsDrainedAt]: null };
  return { metadata: { labels: { [LABEL.excludeFromLoadBalancers]: null }, annotations } };
}

export function finalizerAddition(object: KubeObject, finalizer = FINALIZER): Patch | undefined {
  const { finalizers = [] } = object.metadata;
  return isDeleting(object) || finalizers.includes(finalizer)
    ? undefined
    : { metadata: { finalizers: [...finalizers, finalizer] } };
}

export function finalizerRemoval({ metadata: { finalizers } }: KubeObject, finalizer = FINALIZER): Patch | undefined {
  return finalizers?.includes(finalizer)
    ? { metadata: { finalizers: finalizers.filter((name) => name !== finalizer) } }
    : undefined;
}
