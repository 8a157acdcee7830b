// What `dovetail migrate` writes on a group's nodes, and how it takes that off again.

import { MINUTE_MS, timestamp } from '../model/duration.ts';
import type { Node } from '../model/kube.ts';
import { LEAVING_UNTIL } from '../model/migration.ts';
import { ANNOTATION, LABEL } from '../model/names.ts';
import { isLeavingTaint, withLeavingTaint } from '../snapshot/machines.ts';

type Patch = Record<string, Record<string, unknown>>;

/** Lists which of the marks below are ours, so that one that was there before is never removed. */
const MARKS = 'dovetail/migration-marks';
const NO_SCALE_DOWN = 'cluster-autoscaler.kubernetes.io/scale-down-disabled';
const LEAVING_MS = 5 * MINUTE_MS;

export function isBegun(node: Node): boolean {
  return node.metadata.annotations?.[LEAVING_UNTIL] !== undefined;
}

/** The whole group is cordoned, so that no pod has to move twice. */
export function closing({ metadata, spec }: Node): Patch | undefined {
  if (metadata.annotations?.[MARKS] !== undefined)
    return spec?.unschedulable ? undefined : { spec: { unschedulable: true } };
  const marks = [
    !spec?.unschedulable && 'cordon',
    metadata.annotations?.[NO_SCALE_DOWN] !== 'true' && 'scale-down',
    metadata.labels?.[LABEL.excludeFromLoadBalancers] === undefined && 'load-balancers',
  ];
  return {
    metadata: { annotations: { [MARKS]: marks.filter(Boolean).join(','), [NO_SCALE_DOWN]: 'true' } },
    spec: { unschedulable: true },
  };
}

/** Asks the planner for room for the node's pods, or renews that request. */
export function leaving({ metadata, spec }: Node, nowMs: number): Patch | undefined {
  if (Date.parse(metadata.annotations?.[LEAVING_UNTIL] ?? '') - nowMs > LEAVING_MS / 2) return undefined;
  return {
    metadata: { annotations: { [LEAVING_UNTIL]: timestamp(nowMs + LEAVING_MS) } },
    spec: { taints: withLeavingTaint(spec?.taints ?? []) },
  };
}

export function leavingLoadBalancers({ metadata }: Node, drainedAtMs: number): Patch | undefined {
  if (metadata.labels?.[LABEL.excludeFromLoadBalancers] !== undefined) return undefined;
  const annotations = { [ANNOTATION.connectionsDrainedAt]: timestamp(drainedAtMs) };
  return { metadata: { labels: { [LABEL.excludeFromLoadBalancers]: 'true' }, annotations } };
}

export function reopening({ metadata, spec }: Node): Patch | undefined {
  const marks = metadata.annotations?.[MARKS]?.split(',');
  if (!marks) return undefined;
  return {
    metadata: {
      annotations: {
        [MARKS]: null,
        [LEAVING_UNTIL]: null,
        [ANNOTATION.connectionsDrainedAt]: null,
        ...(marks.includes('scale-down') && { [NO_SCALE_DOWN]: null }),
      },
      ...(marks.includes('load-balancers') && { labels: { [LABEL.excludeFromLoadBalancers]: null } }),
    },
    spec: {
      taints: (spec?.taints ?? []).filter((taint) => !isLeavingTaint(taint)),
      ...(marks.includes('cordon') && { unschedulable: null }),
    },
  };
}
