// Offerings in capacity reservations.

import type { OfferingRef } from '../../model/catalog.ts';
import { MINUTE_MS } from '../../model/duration.ts';
import type { EC2NodeClass } from '../../model/karpenter.ts';
import type { Labels } from '../../model/kube.ts';
import { LABEL } from '../../model/names.ts';

export type Reservation = NonNullable<NonNullable<EC2NodeClass['status']>['capacityReservations']>[number];

export const RESERVATION_LABEL = {
  id: 'karpenter.k8s.aws/capacity-reservation-id',
  type: 'karpenter.k8s.aws/capacity-reservation-type',
  interruptible: 'karpenter.k8s.aws/capacity-reservation-interruptible',
} as const;

/** The time to replace and drain a Capacity Block's nodes, before EC2 terminates them. */
export const BLOCK_DRAIN_MS = 10 * MINUTE_MS;
/** The types that UltraServers are made of, such as p6e-gb200 and trn2u. */
const ULTRASERVER = /^(p\d+e-|trn\d+u\.)/;

/** When EC2 starts to terminate the instances of a Capacity Block that ends at `endMs`. */
export function blockReclaimAtMs(instanceType: string, endMs: number): number {
  return endMs - (ULTRASERVER.test(instanceType) ? 60 : 30) * MINUTE_MS;
}

/** A reservation is paid for whether it is used or not. This tiny part of the price lets the smallest that fits win. */
export const RESERVED_SHARE = 1e-7;

export function reservedPrice(onDemandPrice: number): number {
  return onDemandPrice * RESERVED_SHARE;
}

/** The status may lag behind terms that have just been removed. */
export function reservationsOf({ spec, status }: EC2NodeClass): Reservation[] {
  return spec.capacityReservationSelectorTerms?.length ? (status?.capacityReservations ?? []) : [];
}

export function reservationOf(nodeClass: EC2NodeClass, id: string | undefined): Reservation | undefined {
  return reservationsOf(nodeClass).find((reservation) => reservation.id === id);
}

/** The offering that a node with these labels came from, if it is a reserved one. */
export function reservedOfferingOf(labels: Labels): OfferingRef | undefined {
  const { [LABEL.instanceType]: instanceType, [LABEL.zone]: zone, [RESERVATION_LABEL.id]: reservationId } = labels;
  if (!instanceType || !zone || !reservationId) return undefined;
  return { instanceType, zone, capacityType: 'reserved', reservationId };
}

/** Whether it is too near its end to take another node. */
export function isEnding({ state, endTime = '', reservationType, instanceType }: Reservation, nowMs: number): boolean {
  const endMs = Date.parse(endTime);
  const lastMs = reservationType === 'capacity-block' ? blockReclaimAtMs(instanceType, endMs) - BLOCK_DRAIN_MS : endMs;
  return state === 'expiring' || nowMs >= lastMs;
}
