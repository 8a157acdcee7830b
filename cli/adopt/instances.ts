import {
  CreateTagsCommand,
  DeleteTagsCommand,
  DescribeInstancesCommand,
  type DescribeInstancesResult,
  type Instance,
} from '@aws-sdk/client-ec2';
import { readPages } from '../../functions/adapters/ec2/paging.ts';
import { callAws } from '../../functions/adapters/retry.ts';
import type { AwsClients } from '../../functions/ports.ts';
import type { Instances, PoolInstance } from '../../shared/handover/adoption.ts';
import { TAG } from '../../shared/model/names.ts';
import type { CommandPorts } from './ports.ts';

export interface Adopter extends CommandPorts {
  ec2: AwsClients['ec2'];
}

/** Lists the instances with the tags that the stack's IAM policy requires. Adoption never tags any other. */
export async function readPoolInstances(adopter: Adopter): Promise<Instances> {
  const Filters = [
    { Name: `tag:${TAG.cluster(adopter.clusterName)}`, Values: ['owned'] },
    { Name: 'tag-key', Values: [TAG.nodePool] },
    { Name: 'instance-state-name', Values: ['pending', 'running', 'stopping', 'stopped'] },
  ];
  const instances = await readPages<DescribeInstancesResult, PoolInstance>(
    adopter,
    (NextToken) => adopter.ec2.send(new DescribeInstancesCommand({ Filters, MaxResults: 1000, NextToken })),
    ({ Reservations = [] }) => Reservations.flatMap(({ Instances: listed = [] }) => listed.map(poolInstanceOf)),
  );
  return new Map(instances.map((instance) => [instance.id, instance]));
}

function poolInstanceOf({
  InstanceId = '',
  Tags = [],
  Placement,
  SubnetId,
  SecurityGroups = [],
}: Instance): PoolInstance {
  return {
    id: InstanceId,
    tags: Object.fromEntries(Tags.map(({ Key = '', Value = '' }) => [Key, Value])),
    zone: Placement?.AvailabilityZone ?? '',
    subnetId: SubnetId,
    securityGroupIds: SecurityGroups.flatMap(({ GroupId }) => GroupId ?? []),
  };
}

export async function tagAsOurs(adopter: Adopter, instance: PoolInstance, claimUid: string | undefined): Promise<void> {
  if (instance.tags[TAG.claimUid] === claimUid) return;
  const request = { Resources: [instance.id], Tags: [{ Key: TAG.claimUid, Value: claimUid }] };
  await callAws(adopter, () => adopter.ec2.send(new CreateTagsCommand(request)));
}

export async function untag(adopter: Adopter, instance: PoolInstance): Promise<void> {
  if (instance.tags[TAG.claimUid] === undefined) return;
  const request = { Resources: [instance.id], Tags: [{ Key: TAG.claimUid }] };
  await callAws(adopter, () => adopter.ec2.send(new DeleteTagsCommand(request)));
}
