// When a leaving node stops being a load balancer's target, and how long its connections then get to drain.

import { conditionOf, isTrue } from '../model/conditions.ts';
import { MINUTE_MS, millisOf, parseDurationMs, SECOND_MS } from '../model/duration.ts';
import type { NodePool } from '../model/karpenter.ts';
import type { Node, Pod, Service } from '../model/kube.ts';
import { ANNOTATION, LABEL } from '../model/names.ts';
import { isDaemonPod, isDeleting } from '../model/pods.ts';
import { isConnectionDrain } from '../model/pool-settings.ts';
import { hasLeavingTaint } from '../snapshot/machines.ts';

/** A target group's default deregistration delay. */
const CONNECTION_DRAIN_MS = 5 * MINUTE_MS;
/** About what a load balancer takes to register a new target and find it healthy. */
const REGISTRATION_MS = 2 * MINUTE_MS;
/** Just before a deadline forces out the pods that have the default grace period. */
const LAST_CALL_MS = 45 * SECOND_MS;
const SERVICE_ANNOTATION = 'service.beta.kubernetes.io/aws-load-balancer';

/** What load balancers may send to nodes. `local` traffic reaches a pod only through that pod's own node. */
export type NodeTraffic = 'none' | 'cluster' | 'local';

/** An instance target is a node port, whether a Service, an Ingress, a Gateway or a TargetGroupBinding asked for it. */
export function nodeTrafficOf(services: readonly Service[]): NodeTraffic {
  const targeted = services.filter(({ metadata: { annotations = {} }, spec }) => {
    const hasIpTargets =
      annotations[`${SERVICE_ANNOTATION}-nlb-target-type`] === 'ip' ||
      annotations[`${SERVICE_ANNOTATION}-type`] === 'nlb-ip';
    return spec?.type === 'NodePort' || (spec?.type === 'LoadBalancer' && !hasIpTargets);
  });
  if (targeted.length === 0) return 'none';
  return targeted.some(({ spec }) => spec?.externalTrafficPolicy === 'Local') ? 'local' : 'cluster';
}

export function connectionDrainMsOf(pool: NodePool | undefined, traffic: NodeTraffic): number {
  const text = pool?.metadata.annotations?.[ANNOTATION.connectionDrain];
  if (text !== undefined && isConnectionDrain(text)) return parseDurationMs(text);
  return traffic === 'none' ? 0 : CONNECTION_DRAIN_MS;
}

export function mayBeTarget(node: Node): boolean {
  return isTrue(node, 'Ready') && node.metadata.labels?.[LABEL.excludeFromLoadBalancers] === undefined;
}

/** Whether any of the pods that a drain must remove still serves. DaemonSets go only once connections have drained. */
export function isServing(pods: readonly Pod[]): boolean {
  return pods.some((pod) => !isDaemonPod(pod) && !isDeleting(pod));
}

export function isLastCall(leftMs: number): boolean {
  return leftMs <= LAST_CALL_MS;
}

/** Whether the node may stop being a target although its pods still serve, to drain its connections by its deadline. */
export function leavesEarly(traffic: NodeTraffic, drainMs: number, leftMs: number): boolean {
  return traffic !== 'local' && leftMs <= drainMs;
}

/** Whether the only nodes that could take over the traffic are too new to be healthy targets. */
export function awaitsOtherTarget(nodes: readonly Node[], nowMs: number, isServingPods: boolean): boolean {
  const others = nodes.filter((node) => mayBeTarget(node) && !hasLeavingTaint(node) && !isDeleting(node));
  const isNew = (node: Node): boolean =>
    nowMs - millisOf(conditionOf(node, 'Ready')?.lastTransitionTime) < REGISTRATION_MS;
  return others.length === 0 ? isServingPods : others.every(isNew);
}

/** Zero when the node has no connections to wait for. */
export function connectionsDrainedAtMs(node: Node): number {
  return isTrue(node, 'Ready') ? millisOf(node.metadata.annotations?.[ANNOTATION.connectionsDrainedAt]) : 0;
}
