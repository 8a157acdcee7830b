// The reservation and the placement group of an offering, as fields, as labels and in words.

import type { OfferingRef } from '../../model/catalog.ts';
import type { Labels } from '../../model/kube.ts';
import { RESERVATION_LABEL } from './offerings.ts';
import { PLACEMENT_LABEL } from './placement-groups.ts';

/** In place of a type, in an unavailable offering: no type at all can launch in that zone of the placement group. */
export const EVERY_TYPE = '*';

export const RESERVATION_AND_GROUP_LABELS: readonly string[] = [RESERVATION_LABEL, PLACEMENT_LABEL].flatMap(
  Object.values,
);

export function reservationAndGroupOf({
  reservationId,
  placementGroupId,
  partition,
}: Partial<OfferingRef> = {}): Partial<OfferingRef> {
  return {
    ...(reservationId && { reservationId }),
    ...(placementGroupId && { placementGroupId }),
    ...(partition && { partition }),
  };
}

export function reservationAndGroupLabels({ reservationId, placementGroupId, partition }: OfferingRef): Labels {
  return {
    ...(reservationId && { [RESERVATION_LABEL.id]: reservationId }),
    ...(placementGroupId && { [PLACEMENT_LABEL.id]: placementGroupId }),
    ...(partition && { [PLACEMENT_LABEL.partition]: String(partition) }),
  };
}

/** An offering in a placement group is also unavailable when one of these is: itself outside the group, or its zone. */
export function widerOfferingsOf(offering: OfferingRef): OfferingRef[] {
  if (!offering.placementGroupId) return [];
  return [{ ...offering, placementGroupId: undefined, partition: undefined }, wholeZoneOf(offering)];
}

/** EC2's reply names only a type and a zone. All offerings of a launch share the rest, so any `ordered` one gives it. */
export function withReservationAndGroup(ordered: OfferingRef | undefined, reported: OfferingRef): OfferingRef {
  const { instanceType, zone } = reported;
  const capacityType = ordered?.reservationId ? 'reserved' : reported.capacityType;
  const offering = { instanceType, zone, capacityType, ...reservationAndGroupOf(ordered) };
  return instanceType === EVERY_TYPE ? wholeZoneOf(offering) : offering;
}

/** Stands for every offering of this one's placement group and zone. */
function wholeZoneOf({ zone, placementGroupId }: OfferingRef): OfferingRef {
  return { instanceType: EVERY_TYPE, zone, capacityType: 'on-demand', placementGroupId };
}

/** Such as "reservation cr-0123" and "partition 2 of placement group pg-0123". */
export function describeReservationAndGroup(labels: Labels): string[] {
  const { [RESERVATION_LABEL.id]: reservationId, [PLACEMENT_LABEL.id]: groupId } = labels;
  const partition = labels[PLACEMENT_LABEL.partition];
  return [
    ...(reservationId ? [`reservation ${reservationId}`] : []),
    ...(groupId ? [`${partition ? `partition ${partition} of ` : ''}placement group ${groupId}`] : []),
  ];
}
