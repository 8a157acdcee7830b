// A class's capacity reservations and placement group, with how much of each is this cluster's to use.
import {
  type CapacityReservation,
  DescribeInstancesCommand,
  type DescribeInstancesResult,
  DescribePlacementGroupsCommand,
  type Filter,
  type Instance,
  type PlacementGroup,
} from '@aws-sdk/client-ec2';
import { aliasOf, isWindows } from '../../shared/catalog/families.ts';
import { isEnding, type Reservation } from '../../shared/catalog/reservations/offerings.ts';
import type { ClassCapacity } from '../../shared/catalog/reservations/record.ts';
import { MINUTE_MS, timestamp } from '../../shared/model/duration.ts';
import { compareText } from '../../shared/model/hash.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import { TAG } from '../../shared/model/names.ts';
import { capacityTypeOf } from '../adapters/ec2/instances.ts';
import { readPages } from '../adapters/ec2/paging.ts';
import { findReservation, findReservations } from '../adapters/ec2/reservations.ts';
import { callAws, errorCode } from '../adapters/retry.ts';
import type { Ports } from '../ports.ts';
import { type ClassStatus, filtersOf, type Resolution, uniqueById } from './resolution.ts';

type Ec2Ports = Ports<'ec2'>;
type Term = NonNullable<EC2NodeClass['spec']['capacityReservationSelectorTerms']>[number];

/** How long an ended reservation stays listed. The sweep demotes its nodes meanwhile, which would otherwise drift. */
const AFTERLIFE_MS = 10 * MINUTE_MS;
const ALIVE = ['pending', 'running'];

/** `last` is what the same spec gave before. */
export async function resolveReservations(
  ports: Ec2Ports,
  { spec }: EC2NodeClass,
  last: readonly Reservation[],
): Promise<Resolution<ClassStatus['capacityReservations']> & { counts?: ClassCapacity['reservations'] }> {
  const terms = spec.capacityReservationSelectorTerms ?? [];
  if (terms.length === 0) return { found: undefined };
  const nowMs = ports.clock.now();
  // Before the counts: an instance launched between the two reads then makes a reservation look fuller, never emptier.
  // One that is shutting down may hold its place still, which is about to be free.
  const held = (await findInstances(ports, ownerFilters(ports), [...ALIVE, 'shutting-down'])).filter(
    (each) => capacityTypeOf(each) === 'reserved',
  );
  const holding = (id: string | undefined): number => held.filter((each) => each.CapacityReservationId === id).length;
  const matches = (await Promise.all(terms.map((term) => matchesOf(ports, term))))
    .flat()
    .filter(({ State, EndDate }) => State === 'active' && (EndDate?.getTime() ?? Infinity) > nowMs);

  const groupArn = matches.some((each) => each.PlacementGroupArn)
    ? (await findGroup(ports, spec))?.GroupArn
    : undefined;
  const usable = matches.filter((each) => !misfitOf(each, spec, groupArn));
  const active = usable.flatMap((each) => statusOf(each, nowMs) ?? []);
  const counts = usable.map(
    ({ CapacityReservationId: id, AvailableInstanceCount = 0, TotalInstanceCount = Infinity }) => [
      id,
      Math.min(TotalInstanceCount, AvailableInstanceCount + holding(id)),
    ],
  );
  const ended: Reservation[] = [];
  for (const dropped of last.filter(({ id }) => !active.some((each) => each.id === id))) {
    const holdsNodes = holding(dropped.id) > 0;
    // One that still holds nodes and is active has only lost its tags, and its nodes drift.
    if (holdsNodes && (await findReservation(ports, dropped.id))?.State === 'active') continue;
    const status = endedStatusOf(dropped, holdsNodes, nowMs);
    if (status) ended.push(status);
  }
  const found = uniqueById([...ended, ...active]).sort((a, b) => compareText(a.id, b.id));

  const misfits = new Set(matches.flatMap((each) => misfitOf(each, spec, groupArn) ?? []));
  const message =
    [...misfits].sort().join('. ') ||
    (active.length === 0 && 'capacityReservationSelectorTerms match no active reservation, so no node is reserved');
  return {
    found: found.length > 0 ? found : undefined,
    ...(counts.length > 0 && { counts: Object.fromEntries(counts) }),
    ...(message && { warning: { reason: 'CapacityReservationUnused', message } }),
  };
}

async function matchesOf(ports: Ec2Ports, term: Term): Promise<CapacityReservation[]> {
  // As under Karpenter, an ID selects by itself, and the term's other fields select further ones.
  const named = term.id ? await findReservation(ports, term.id) : undefined;
  const fields = { state: 'active', 'owner-id': term.ownerID, 'instance-match-criteria': term.instanceMatchCriteria };
  const others = term.tags || term.instanceMatchCriteria ? await findReservations(ports, filtersOf(term, fields)) : [];
  return named ? [named, ...others] : others;
}

/** Why EC2 would refuse every launch of this class into it. */
function misfitOf(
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

function endedStatusOf(reservation: Reservation, holdsNodes: boolean, nowMs: number): Reservation | undefined {
  // A block that still holds nodes is only out of sight. It keeps its end, by which they are drained past their PDBs.
  if (reservation.reservationType === 'capacity-block')
    return holdsNodes ? { ...reservation, state: 'expiring' } : undefined;
  const endMs = Math.min(nowMs, Date.parse(reservation.endTime ?? '') || nowMs);
  const isListed = reservation.state === 'active' || nowMs < endMs + AFTERLIFE_MS;
  return isListed ? { ...reservation, state: 'expiring', endTime: timestamp(endMs) } : undefined;
}

export async function resolvePlacementGroup(
  ports: Ec2Ports,
  { spec }: EC2NodeClass,
): Promise<Resolution<ClassCapacity['placementGroup']>> {
  const selector = spec.placementGroupSelector;
  if (!selector) return { found: undefined };
  const { GroupId: id, GroupName: name, Strategy: strategy, ...group } = (await findGroup(ports, spec)) ?? {};
  if (!id || !name || !strategy) {
    const message = `no placement group "${selector.name ?? selector.id}" is available; create it, or correct placementGroupSelector`;
    return { reason: 'PlacementGroupNotFound', message };
  }
  const otherInstances: Record<string, number> = {};
  const members = await findInstances(ports, [{ Name: 'placement-group-name', Values: [name] }], ALIVE);
  for (const { Placement, Tags } of members) {
    const zone = Placement?.AvailabilityZone ?? '';
    const has = (key: string): boolean => Tags?.some(({ Key }) => Key === key) ?? false;
    const isNode = has(TAG.cluster(ports.settings.clusterName)) && has(TAG.nodePool);
    if ((Placement?.GroupId ?? id) === id && !isNode) otherInstances[zone] = (otherInstances[zone] ?? 0) + 1;
  }
  return {
    found: {
      id,
      name,
      strategy,
      ...(strategy === 'partition' && { partitionCount: group.PartitionCount }),
      ...(strategy === 'spread' && { spreadLevel: group.SpreadLevel ?? 'rack' }),
      ...(strategy !== 'partition' && { otherInstances }),
    },
  };
}

async function findGroup(
  ports: Ec2Ports,
  { placementGroupSelector: selector }: EC2NodeClass['spec'],
): Promise<PlacementGroup | undefined> {
  if (!selector) return undefined;
  const command = new DescribePlacementGroupsCommand(
    selector.id ? { GroupIds: [selector.id] } : { GroupNames: [selector.name ?? ''] },
  );
  try {
    const { PlacementGroups = [] } = await callAws(ports, () => ports.aws.ec2.send(command));
    return PlacementGroups.find(({ State }) => State === 'available');
  } catch (error) {
    if (errorCode(error).startsWith('InvalidPlacementGroup')) return undefined;
    throw error;
  }
}

/** Karpenter's instances match too, as their nodes count against a stock like ours. */
function ownerFilters({ settings }: Ec2Ports): Filter[] {
  return [
    { Name: `tag:${TAG.cluster(settings.clusterName)}`, Values: ['owned'] },
    { Name: 'tag-key', Values: [TAG.nodePool] },
  ];
}

function findInstances(ports: Ec2Ports, filters: Filter[], states: string[]): Promise<Instance[]> {
  const Filters = [...filters, { Name: 'instance-state-name', Values: states }];
  return readPages<DescribeInstancesResult, Instance>(
    ports,
    (NextToken) => ports.aws.ec2.send(new DescribeInstancesCommand({ Filters, MaxResults: 1000, NextToken })),
    (page) => (page.Reservations ?? []).flatMap(({ Instances = [] }) => Instances),
  );
}
