// Finds a class's capacity reservations, and how many instances of each this cluster may use.

import type { CapacityReservation } from '@aws-sdk/client-ec2';
import { aliasOf, isWindows } from '../../shared/catalog/families.ts';
import { endedStatusOf } from '../../shared/catalog/reservations/nodes.ts';
import { isEnding, type Reservation } from '../../shared/catalog/reservations/offerings.ts';
import type { ClassCapacity } from '../../shared/catalog/reservations/record.ts';
import { timestamp } from '../../shared/model/duration.ts';
import { compareText } from '../../shared/model/hash.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import { TAG } from '../../shared/model/names.ts';
import { BILLED, capacityTypeOf, findInstances, ownedByCluster } from '../adapters/ec2/instances.ts';
import { findReservation, findReservations } from '../adapters/ec2/reservations.ts';
import type { Ports } from '../ports.ts';
import { findPlacementGroup } from './placement-group.ts';
import { type ClassStatus, filtersOf, type Resolution, uniqueById } from './resolution.ts';

type Term = NonNullable<EC2NodeClass['spec']['capacityReservationSelectorTerms']>[number];

/** `last` is what the same spec gave before. */
export async function resolveReservations(
  ports: Ports<'ec2'>,
  { spec }: EC2NodeClass,
  last: readonly Reservation[],
): Promise<Resolution<ClassStatus['capacityReservations']> & { counts?: ClassCapacity['reservations'] }> {
  const terms = spec.capacityReservationSelectorTerms ?? [];
  if (terms.length === 0) return { found: undefined };
  const nowMs = ports.clock.now();
  // Karpenter's instances match too, as its nodes use up a reservation as ours do.
  const filters = [ownedByCluster(ports), { Name: 'tag-key', Values: [TAG.nodePool] }];
  // Instances are read before the counts, so that a launch in between makes a reservation look fuller, never emptier.
  // One that is shutting down may still use its place, which is about to be free.
  const instances = await findInstances(ports, filters, [...BILLED, 'shutting-down']);
  const nodesIn = (id: string | undefined): number =>
    instances.filter((each) => each.CapacityReservationId === id && capacityTypeOf(each) === 'reserved').length;
  const matches = (await Promise.all(terms.map((term) => matchesOf(ports, term))))
    .flat()
    .filter(({ State, EndDate }) => State === 'active' && (EndDate?.getTime() ?? Infinity) > nowMs);

  const groupArn = matches.some((each) => each.PlacementGroupArn)
    ? (await findPlacementGroup(ports, spec))?.GroupArn
    : undefined;
  const usable = matches.filter((each) => !whyUnusable(each, spec, groupArn));
  const active = usable.flatMap((each) => statusOf(each, nowMs) ?? []);
  const counts = usable.map(
    ({ CapacityReservationId: id, AvailableInstanceCount = 0, TotalInstanceCount = Infinity }) => [
      id,
      Math.min(TotalInstanceCount, AvailableInstanceCount + nodesIn(id)),
    ],
  );
  const ended: Reservation[] = [];
  for (const dropped of last.filter(({ id }) => !active.some((each) => each.id === id))) {
    const hasNodes = nodesIn(dropped.id) > 0;
    // One that still has nodes and is active has only lost its tags, and its nodes drift.
    if (hasNodes && (await findReservation(ports, dropped.id))?.State === 'active') continue;
    const status = endedStatusOf(dropped, hasNodes, nowMs);
    if (status) ended.push(status);
  }
  const found = uniqueById([...ended, ...active]).sort((a, b) => compareText(a.id, b.id));

  const unusable = new Set(matches.flatMap((each) => whyUnusable(each, spec, groupArn) ?? []));
  const message =
    [...unusable].sort().join('. ') ||
    (active.length === 0 && 'capacityReservationSelectorTerms match no active reservation, so no node is reserved');
  return {
    found: found.length > 0 ? found : undefined,
    ...(counts.length > 0 && { counts: Object.fromEntries(counts) }),
    ...(message && { warning: { reason: 'CapacityReservationUnused', message } }),
  };
}

async function matchesOf(ports: Ports<'ec2'>, term: Term): Promise<CapacityReservation[]> {
  // As under Karpenter, an ID selects by itself, and the term's other fields select further ones.
  const named = term.id ? await findReservation(ports, term.id) : undefined;
  const fields = { state: 'active', 'owner-id': term.ownerID, 'instance-match-criteria': term.instanceMatchCriteria };
  const others = term.tags || term.instanceMatchCriteria ? await findReservations(ports, filtersOf(term, fields)) : [];
  return named ? [named, ...others] : others;
}

/** Why EC2 would refuse every launch of this class into it. */
function whyUnusable(
  { CapacityReservationId: id, PlacementGroupArn, InstancePlatform }: CapacityReservation,
  spec: EC2NodeClass['spec'],
  groupArn: string | undefined,
): string | undefined {
  if (PlacementGroupArn && PlacementGroupArn !== groupArn)
    return `${id} is not used, as it is in the placement group ${PlacementGroupArn.split('/').at(-1)}; select that group in placementGroupSelector`;
  // Only an alias tells the platform. Any other image may be RHEL, say.
  const platform = aliasOf(spec) && (isWindows(spec) ? 'Windows' : 'Linux/UNIX');
  return platform && InstancePlatform && InstancePlatform !== platform
    ? `${id} is not used, as it is for ${InstancePlatform} and the class boots ${platform}; narrow capacityReservationSelectorTerms`
    : undefined;
}

/** Undefined for a kind of reservation that EC2 has added since. */
function statusOf(reservation: CapacityReservation, nowMs: number): Reservation | undefined {
  const { CapacityReservationId: id, InstanceType: instanceType, AvailabilityZone: availabilityZone } = reservation;
  const { InstanceMatchCriteria: instanceMatchCriteria, ReservationType: reservationType = 'default' } = reservation;
  const { EndDate } = reservation;
  if (!id || !instanceType || !availabilityZone) return undefined;
  if (instanceMatchCriteria !== 'open' && instanceMatchCriteria !== 'targeted') return undefined;
  if (reservationType !== 'default' && reservationType !== 'capacity-block') return undefined;
  const status: Reservation = {
    id,
    ownerID: reservation.OwnerId ?? '',
    instanceType,
    availabilityZone,
    instanceMatchCriteria,
    reservationType,
    interruptible: reservation.Interruptible ?? false,
    ...(EndDate && { endTime: timestamp(EndDate.getTime()) }),
  };
  return { ...status, state: isEnding(status, nowMs) ? 'expiring' : 'active' };
}
