// IDs are asked for by filter: asking by ID fails the whole call when one of them is gone.

import { DescribeSecurityGroupsCommand, DescribeSubnetsCommand, type Filter, type Subnet } from '@aws-sdk/client-ec2';
import { compareText } from '../../shared/model/hash.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import { describeAll } from '../adapters/ec2/paging.ts';
import type { Ports } from '../ports.ts';
import { publicSubnets } from './public-subnets.ts';
import { type ClassStatus, filtersOf, type Resolution, uniqueById, type Warning } from './resolution.ts';

export async function resolveSubnets(
  ports: Ports<'ec2'>,
  { spec }: EC2NodeClass,
): Promise<Resolution<ClassStatus['subnets']>> {
  const terms = spec.subnetSelectorTerms;
  const subnets = await matchAny(
    terms.map((term) => filtersOf(term, { 'subnet-id': term.id })),
    (Filters) => describeAll(ports, DescribeSubnetsCommand, { Filters, MaxResults: 1000 }, 'Subnets'),
  );
  const usable = subnets.flatMap(
    ({ SubnetId: id, AvailabilityZone: zone, AvailabilityZoneId, AvailableIpAddressCount }) =>
      id && zone ? [{ id, zone, zoneID: AvailabilityZoneId, free: AvailableIpAddressCount ?? 0 }] : [],
  );
  const found = uniqueById(usable)
    .sort((a, b) => b.free - a.free || compareText(a.id, b.id))
    .map(({ id, zone, zoneID }) => ({ id, zone, zoneID }));
  if (found.length > 0) return { found, warning: publicWarning(await publicSubnets(ports, subnets), spec) };
  return {
    reason: 'SubnetsNotFound',
    message: `subnetSelectorTerms ${JSON.stringify(terms)} match no subnet in ${ports.settings.region}; tag the subnets, or correct the terms`,
  };
}

function publicWarning(subnets: readonly Subnet[], spec: EC2NodeClass['spec']): Warning | undefined {
  if (subnets.length === 0) return undefined;
  const ids = [...new Set(subnets.map((subnet) => subnet.SubnetId))].sort();
  const effect = subnets.some((subnet) => spec.associatePublicIPAddress ?? subnet.MapPublicIpOnLaunch)
    ? 'get public addresses'
    : 'get no public address, and so cannot reach the internet';
  return {
    reason: 'PublicSubnet',
    message: `subnetSelectorTerms match public subnets (${ids.join(', ')}), where nodes ${effect}; select private ones`,
  };
}

export async function resolveSecurityGroups(
  ports: Ports<'ec2'>,
  { spec }: EC2NodeClass,
): Promise<Resolution<ClassStatus['securityGroups']>> {
  const terms = spec.securityGroupSelectorTerms;
  const groups = await matchAny(
    terms.map((term) => filtersOf(term, { 'group-id': term.id, 'group-name': term.name })),
    (Filters) => describeAll(ports, DescribeSecurityGroupsCommand, { Filters, MaxResults: 1000 }, 'SecurityGroups'),
  );
  const found = uniqueById(groups.flatMap(({ GroupId: id, GroupName: name }) => (id ? [{ id, name }] : [])));
  if (found.length > 0) return { found: found.sort((a, b) => compareText(a.id, b.id)) };
  return {
    reason: 'SecurityGroupsNotFound',
    message: `securityGroupSelectorTerms ${JSON.stringify(terms)} match no security group in ${ports.settings.region}; tag the groups, or correct the terms`,
  };
}

/** A term with nothing in it matches nothing, although EC2 would answer it with everything. */
async function matchAny<Item>(terms: Filter[][], read: (filters: Filter[]) => Promise<Item[]>): Promise<Item[]> {
  return (await Promise.all(terms.filter((filters) => filters.length > 0).map(read))).flat();
}
