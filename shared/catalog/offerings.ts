// What identifies an offering, and what follows from that alone.

import type { OfferingRef } from '../model/catalog.ts';
import type { Labels } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { RESERVATION_LABEL } from './reservations/offerings.ts';
import { PLACEMENT_LABEL } from './reservations/placement-groups.ts';

/** In place of a type, in an unavailable offering: no type at all can launch there. */
export const EVERY_TYPE = '*';

/** The labels that say which reservation and placement group a node is in. */
export const PLACE_LABELS: readonly string[] = [...Object.values(RESERVATION_LABEL), ...Object.values(PLACEMENT_LABEL)];

/** Only the fields that are stored. */
export function refOf(offering: OfferingRef): OfferingRef {
  const { instanceType, zone, capacityType, reservationId, placementGroupId, partition } = offering;
  return {
    instanceType,
    zone,
    capacityType,
    ...(reservationId && { reservationId }),
    ...(placementGroupId && { placementGroupId }),
    ...(partition && { partition }),
  };
}

export function offeringKey(offering: OfferingRef): string {
  const { instanceType, zone, capacityType, reservationId = '', placementGroupId = '', partition = '' } = offering;
  const key = `${instanceType}/${zone}/${capacityType}`;
  return reservationId || placementGroupId ? `${key}/${reservationId}/${placementGroupId}/${partition}` : key;
}

export function isSameOffering(a: OfferingRef, b: OfferingRef): boolean {
  return a.zone === b.zone && a.capacityType === b.capacityType && offeringKey(a) === offeringKey(b);
}

/** What is short everywhere is short in a placement group too, but not the other way round. */
export function isAvoided(keys: ReadonlySet<string>, offering: OfferingRef): boolean {
  if (keys.has(offeringKey(offering))) return true;
  if (!offering.placementGroupId) return false;
  return (
    keys.has(offeringKey({ ...offering, placementGroupId: undefined, partition: undefined })) ||
    keys.has(offeringKey(wholeZoneOf(offering)))
  );
}

/** EC2's reply names a type and a zone. The rest is the same for all offerings of a launch, so any one tells it. */
export function withPlaceOf(ordered: OfferingRef | undefined, reported: OfferingRef): OfferingRef {
  const { instanceType, zone, capacityType } = reported;
  const placed = refOf({
    ...ordered,
    instanceType,
    zone,
    capacityType: ordered?.reservationId ? 'reserved' : capacityType,
  });
  return instanceType === EVERY_TYPE ? wholeZoneOf(placed) : placed;
}

/** Stands for every offering of this one's placement group and zone. */
function wholeZoneOf({ zone, placementGroupId }: OfferingRef): OfferingRef {
  return { instanceType: EVERY_TYPE, zone, capacityType: 'on-demand', placementGroupId };
}

/** The labels, the type's aside, that a node of this offering has whatever has since become of its class. */
export function labelsOfOffering({
  zone,
  capacityType,
  reservationId,
  placementGroupId,
  partition,
}: OfferingRef): Labels {
  return {
    [LABEL.zone]: zone,
    [LABEL.capacityType]: capacityType,
    ...(reservationId && { [RESERVATION_LABEL.id]: reservationId }),
    ...(placementGroupId && { [PLACEMENT_LABEL.id]: placementGroupId }),
    ...(partition && { [PLACEMENT_LABEL.partition]: String(partition) }),
  };
}

/** Such as "reservation cr-0123" and "partition 2 of placement group pg-0123". */
export function describePlace(labels: Labels): string[] {
  const { [RESERVATION_LABEL.id]: reservationId, [PLACEMENT_LABEL.id]: groupId } = labels;
  const partition = labels[PLACEMENT_LABEL.partition];
  return [
    ...(reservationId ? [`reservation ${reservationId}`] : []),
    ...(groupId ? [`${partition ? `partition ${partition} of ` : ''}placement group ${groupId}`] : []),
  ];
}
