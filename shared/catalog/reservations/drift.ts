import type { EC2NodeClass } from '../../model/karpenter.ts';
import type { Labels } from '../../model/kube.ts';
import { RESERVATION_LABEL, reservationOf } from './offerings.ts';
import { isGroupUnresolved, PLACEMENT_LABEL, placementGroupOf } from './placement-groups.ts';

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
