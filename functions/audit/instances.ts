import type { Filter } from '@aws-sdk/client-ec2';
import type { ClusterInstance } from '../../shared/audit/recount.ts';
import { TAG } from '../../shared/model/names.ts';
import { BILLED, describedInstance, findInstances } from '../adapters/ec2/instances.ts';
import type { Ec2Ports } from '../adapters/ec2/paging.ts';

/** Lists them whoever launched them, as the sweep's own listing would hide an instance that has lost one of Dovetail's tags. */
export function listClusterInstances(ports: Ec2Ports, clusterName: string): Promise<ClusterInstance[]> {
  return listBilledInstances(ports, { Name: 'tag-key', Values: [TAG.cluster(clusterName)] });
}

export async function listBilledInstances(ports: Ec2Ports, filter: Filter): Promise<ClusterInstance[]> {
  return (await findInstances(ports, [filter], BILLED))
    .map(describedInstance)
    .map(({ imageId, state, stateReason, ...instance }) => instance);
}
