// What becomes of running nodes when their reservation ends, or their class selects another reservation or group.

import { MINUTE_MS, millisOf, timestamp } from '../../model/duration.ts';
import type { EC2NodeClass, NodeClaim } from '../../model/karpenter.ts';
import type { KubeObject, Labels } from '../../model/kube.ts';
import { LABEL } from '../../model/names.ts';
import { BLOCK_DRAIN_MS, blockReclaimAtMs, RESERVATION_LABEL, type Reservation, reservationOf } from './offerings.ts';
import { isGroupUnresolved, PLACEMENT_LABEL, placementGroupOf } from './placement-groups.ts';

export function isReserved(object: KubeObject | undefined): boolean {
  return object?.metadata.labels?.[LABEL.capacityType] === 'reserved';
}

/** The merge patch that relabels a claim or a node as On-Demand. */
export function onDemandLabelsPatch(object: KubeObject): { metadata: Record<string, unknown> } | undefined {
  if (!isReserved(object)) return undefined;
  const removed = Object.fromEntries(Object.values(RESERVATION_LABEL).map((key) => [key, null]));
  return { metadata: { labels: { ...removed, [LABEL.capacityType]: 'on-demand' } } };
}

/** How long an ended reservation stays listed. The sweep relabels its nodes meanwhile, which would otherwise drift. */
const LISTED_AFTER_END_MS = 10 * MINUTE_MS;

/** What a class lists for a reservation that EC2 has stopped showing. Undefined once it is dropped. */
export function endedStatusOf(reservation: Reservation, hasNodes: boolean, nowMs: number): Reservation | undefined {
  // A block that still has nodes keeps its end time, by which they are drained whatever their PDBs say.
  if (reservation.reservationType === 'capacity-block')
    return hasNodes ? { ...reservation, state: 'expiring' } : undefined;
  const endMs = Math.min(nowMs, millisOf(reservation.endTime) || nowMs);
  const isListed = reservation.state === 'active' || nowMs < endMs + LISTED_AFTER_END_MS;
  return isListed ? { ...reservation, state: 'expiring', endTime: timestamp(endMs) } : undefined;
}

/** The ID of the Capacity Block that the claim's instance runs in. */
export function blockIdOf({ metadata: { labels = {} } }: NodeClaim): string | undefined {
  return labels[RESERVATION_LABEL.type] === 'capacity-block' ? labels[RESERVATION_LABEL.id] : undefined;
}

/** By ID, when the reservations end, as the classes last saw it. */
export function listedEndsOf(nodeClasses: readonly EC2NodeClass[]): Map<string, number> {
  const listed = nodeClasses.flatMap(({ status }) => status?.capacityReservations ?? []);
  return new Map(listed.flatMap(({ id, endTime }) => (endTime ? [[id, Date.parse(endTime)]] : [])));
}

/** When EC2 takes the claim's instance back. Undefined until it is time to drain the node. */
export function blockDeadlineMs(claim: NodeClaim, endMs: number, nowMs: number): number | undefined {
  const deadlineMs = blockReclaimAtMs(claim.metadata.labels?.[LABEL.instanceType] ?? '', endMs);
  return nowMs < deadlineMs - BLOCK_DRAIN_MS ? undefined : deadlineMs;
}

/** A node whose reservation has ended does not drift: the class lists that one until the node is relabelled On-Demand. */
export function placementDrift(
  labels: Labels,
  nodeClass: EC2NodeClass,
): { reason: string; message: string } | undefined {
  // Without a status, as in files, nothing is known of what the selectors find.
  if (!nodeClass.status) return undefined;
  const reservationId = labels[RESERVATION_LABEL.id];
  if (reservationId && !reservationOf(nodeClass, reservationId))
    return {
      reason: 'CapacityReservationDrift',
      message: `the class no longer selects its reservation ${reservationId}`,
    };

  const wanted = placementGroupOf(nodeClass);
  if (isGroupUnresolved(nodeClass) || wanted?.id === labels[PLACEMENT_LABEL.id]) return undefined;
  const selection = wanted ? `the placement group "${wanted.name}"` : 'no placement group';
  return { reason: 'PlacementGroupDrift', message: `the class now selects ${selection}` };
}
