import {
  DescribeInstancesCommand,
  type DescribeInstancesResult,
  type Instance as Ec2Instance,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import type { CapacityType } from '../../../shared/model/catalog.ts';
import { TAG } from '../../../shared/model/names.ts';
import type { Ports } from '../../ports.ts';
import type { DescribedInstance } from '../compute.ts';
import { callAws, errorCode } from '../retry.ts';
import { readPages } from './paging.ts';

const NOT_FOUND = 'InvalidInstanceID.NotFound';
/** EC2 usually learns of a new instance within seconds. */
const UNKNOWN_ID_DELAYS_MS = [1000, 2000];
const LIVE_STATES = ['pending', 'running', 'shutting-down', 'stopping', 'stopped'];

export async function describeInstance(ports: Ports<'ec2'>, id: string): Promise<DescribedInstance | undefined> {
  try {
    const reply = await callAws(ports, () => ports.aws.ec2.send(new DescribeInstancesCommand({ InstanceIds: [id] })));
    return instancesOf(reply).find((instance) => instance.id === id);
  } catch (error) {
    if (errorCode(error) === NOT_FOUND) return undefined;
    throw error;
  }
}

/** Karpenter's instances have the same owner tags, but no claim UID. */
export function listInstances(ports: Ports<'ec2'>, claimUid?: string): Promise<DescribedInstance[]> {
  const { clusterName } = ports.settings;
  const Filters = [
    { Name: `tag:${TAG.cluster(clusterName)}`, Values: ['owned'] },
    claimUid === undefined
      ? { Name: 'tag-key', Values: [TAG.claimUid] }
      : { Name: `tag:${TAG.claimUid}`, Values: [claimUid] },
    { Name: 'instance-state-name', Values: LIVE_STATES },
  ];
  return readPages<DescribeInstancesResult, DescribedInstance>(
    ports,
    (NextToken) => ports.aws.ec2.send(new DescribeInstancesCommand({ Filters, MaxResults: 1000, NextToken })),
    instancesOf,
  );
}

export async function terminateInstance(ports: Ports<'ec2'>, id: string): Promise<'ending' | 'unknown'> {
  for (const delayMs of UNKNOWN_ID_DELAYS_MS) {
    if (await tryToTerminate(ports, id)) return 'ending';
    await ports.clock.sleep(delayMs);
  }
  return (await tryToTerminate(ports, id)) ? 'ending' : 'unknown';
}

/** One ID a call, because one unknown ID fails the whole call. */
async function tryToTerminate(ports: Ports<'ec2'>, id: string): Promise<boolean> {
  try {
    await callAws(ports, () => ports.aws.ec2.send(new TerminateInstancesCommand({ InstanceIds: [id] })));
    return true;
  } catch (error) {
    if (errorCode(error) === NOT_FOUND) return false;
    // IAM allows the call by the instance's tags, so an instance that it cannot see can read as one that is forbidden.
    if (errorCode(error) !== 'UnauthorizedOperation') throw error;
    const instance = await describeInstance(ports, id);
    if (instance && instance.state !== 'terminated') throw error;
    return instance !== undefined;
  }
}

function instancesOf(reply: DescribeInstancesResult): DescribedInstance[] {
  return (reply.Reservations ?? []).flatMap((reservation) => reservation.Instances ?? []).map(describedInstance);
}

/** An instance that EC2 put into an open reservation unasked was bought On-Demand, and stays so to us. */
export function capacityTypeOf({ InstanceLifecycle, ...instance }: Ec2Instance): CapacityType {
  if (InstanceLifecycle === 'spot') return 'spot';
  if (InstanceLifecycle === 'capacity-block' || InstanceLifecycle === 'interruptible-capacity-reservation')
    return 'reserved';
  const asked = instance.CapacityReservationSpecification;
  const isAsked =
    asked?.CapacityReservationPreference === 'capacity-reservations-only' || asked?.CapacityReservationTarget;
  return isAsked && instance.CapacityReservationId ? 'reserved' : 'on-demand';
}

function describedInstance(instance: Ec2Instance): DescribedInstance {
  const { InstanceId: id, InstanceType: instanceType, State, LaunchTime } = instance;
  if (!id || !instanceType || !State?.Name || !LaunchTime)
    throw new Error(`EC2 described instance ${id} without its type, state or launch time`);
  return {
    id,
    instanceType,
    zone: instance.Placement?.AvailabilityZone ?? '',
    capacityType: capacityTypeOf(instance),
    imageId: instance.ImageId,
    state: State.Name,
    stateReason: instance.StateReason?.Message,
    launchedAtMs: LaunchTime.getTime(),
    tags: Object.fromEntries((instance.Tags ?? []).map(({ Key = '', Value = '' }) => [Key, Value])),
  };
}
