import { DescribeInstancesCommand, type DescribeInstancesResult, type Filter } from '@aws-sdk/client-ec2';
import type { ClusterInstance } from '../../shared/audit/recount.ts';
import { TAG } from '../../shared/model/names.ts';
import { capacityTypeOf } from '../adapters/ec2/instances.ts';
import { readPages } from '../adapters/ec2/paging.ts';
import type { RetryPorts } from '../adapters/retry.ts';
import type { Ports } from '../ports.ts';

type Ec2Ports = RetryPorts & Pick<Ports<'ec2'>, 'aws'>;

/** Whoever launched them: the sweep's own listing would hide an instance that has lost one of Dovetail's tags. */
export function listClusterInstances(ports: Ec2Ports, clusterName: string): Promise<ClusterInstance[]> {
  return listBilledInstances(ports, { Name: 'tag-key', Values: [TAG.cluster(clusterName)] });
}

export function listBilledInstances(ports: Ec2Ports, filter: Filter): Promise<ClusterInstance[]> {
  const Filters = [filter, { Name: 'instance-state-name', Values: ['pending', 'running'] }];
  return readPages<DescribeInstancesResult, ClusterInstance>(
    ports,
    (NextToken) => ports.aws.ec2.send(new DescribeInstancesCommand({ Filters, MaxResults: 1000, NextToken })),
    ({ Reservations = [] }) =>
      Reservations.flatMap(({ Instances = [] }) => Instances).map((instance) => ({
        id: instance.InstanceId ?? '',
        instanceType: instance.InstanceType ?? '',
        zone: instance.Placement?.AvailabilityZone ?? '',
        capacityType: capacityTypeOf(instance),
        launchedAtMs: instance.LaunchTime?.getTime() ?? 0,
        tags: Object.fromEntries((instance.Tags ?? []).map(({ Key = '', Value = '' }) => [Key, Value])),
      })),
  );
}
