import {
  DescribeRouteTablesCommand,
  DescribeSecurityGroupsCommand,
  DescribeSubnetsCommand,
  type Filter,
} from '@aws-sdk/client-ec2';
import type { Context } from './context.ts';
import type { Inventory } from './inventory.ts';
import { type Fields, filterValues, isTagFilter, matcher, pageOf, type Tags, tagList } from './query.ts';
import { awsError, type Route, route } from './service.ts';

export const VPC_ID = 'vpc-0d07e7a1100000001';

/** A /16, less the five addresses that AWS keeps. */
const SUBNET_ADDRESSES = 65_531;
const DEFAULT_ZONES = ['a', 'b', 'c'];

interface Resource {
  id: string;
  tags: Tags;
  /** In a permissive account, a default resource matches any tag filter. */
  isDefault?: boolean;
}

export interface Subnet extends Resource {
  zone: string;
  /** The second byte of its addresses. */
  block: number;
  freeAddresses: number;
  /** It routes to an internet gateway, and hands out public addresses. */
  isPublic?: boolean;
}

export interface SecurityGroup extends Resource {
  name: string;
}

/** One VPC, which starts with an untagged subnet in each of three zones, and one security group. */
export class Network {
  readonly subnets: Subnet[] = [];
  readonly groups: SecurityGroup[] = [];

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
  ) {
    for (const letter of DEFAULT_ZONES)
      this.addSubnet({ id: `subnet-0000000000000000${letter}`, zone: context.region + letter }).isDefault = true;
    this.addGroup({ id: 'sg-00000000000000001', name: `eks-cluster-sg-${context.clusterName}` }).isDefault = true;
  }

  addSubnet(given: { id?: string; zone: string; tags?: Tags; freeAddresses?: number; isPublic?: boolean }): Subnet {
    const { id = this.context.newId('subnet'), zone, freeAddresses = SUBNET_ADDRESSES, isPublic } = given;
    const subnet = { id, zone, freeAddresses, isPublic, tags: { ...given.tags }, block: this.subnets.length };
    this.subnets.push(subnet);
    return subnet;
  }

  addGroup(given: { id?: string; name: string; tags?: Tags }): SecurityGroup {
    const group = { id: given.id ?? this.context.newId('sg'), name: given.name, tags: { ...given.tags } };
    this.groups.push(group);
    return group;
  }

  subnet(id: string): Subnet | undefined {
    const known = this.subnets.find((subnet) => subnet.id === id);
    if (known || !this.context.permissive || !/^subnet-\w+$/.test(id)) return known;
    return this.addSubnet({
      id,
      zone: this.context.region + DEFAULT_ZONES[this.subnets.length % DEFAULT_ZONES.length],
    });
  }

  group(id: string): SecurityGroup | undefined {
    const known = this.groups.find((group) => group.id === id);
    return known || !this.context.permissive || !/^sg-\w+$/.test(id) ? known : this.addGroup({ id, name: id });
  }

  routes(): Route[] {
    return [this.subnetsRoute(), this.groupsRoute(), this.routeTablesRoute()];
  }

  /** Private subnets use the main table, which does not list them. */
  private routeTablesRoute(): Route {
    return route(DescribeRouteTablesCommand, (input) => {
      const tableOf = (RouteTableId: string, gateway: object, Associations: object[]): object => ({
        RouteTableId,
        VpcId: VPC_ID,
        Associations,
        Routes: [
          { DestinationCidrBlock: '10.0.0.0/8', GatewayId: 'local' },
          { DestinationCidrBlock: '0.0.0.0/0', ...gateway },
        ],
      });
      const publicSubnets = this.subnets.flatMap(({ id, isPublic }) =>
        isPublic ? [{ SubnetId: id, Main: false }] : [],
      );
      const tables = [
        tableOf('rtb-00000000000000001', { NatGatewayId: 'nat-00000000000000001' }, [{ Main: true }]),
        tableOf('rtb-00000000000000002', { GatewayId: 'igw-00000000000000001' }, publicSubnets),
      ];
      const { items, NextToken } = pageOf(tables, matcher(input.Filters, { 'vpc-id': () => VPC_ID }), input, [5, 100]);
      return { RouteTables: items, NextToken };
    });
  }

  private subnetsRoute(): Route {
    return route(DescribeSubnetsCommand, (input) => {
      for (const id of filterValues(input.Filters, 'subnet-id')) this.subnet(id);
      const missing = input.SubnetIds?.find((id) => !this.subnet(id));
      if (missing) throw awsError('InvalidSubnetID.NotFound', `The subnet ID '${missing}' does not exist`);
      const matches = this.matcher<Subnet>(input.Filters, input.SubnetIds, {
        'subnet-id': ({ id }) => id,
        'availability-zone': ({ zone }) => zone,
        state: () => 'available',
      });
      const { items, NextToken } = pageOf(this.subnets, matches, input);
      const Subnets = items.map((subnet) => ({
        SubnetId: subnet.id,
        VpcId: VPC_ID,
        OwnerId: this.context.accountId,
        State: 'available',
        AvailabilityZone: subnet.zone,
        AvailabilityZoneId: this.inventory.zoneId(subnet.zone),
        CidrBlock: `10.${subnet.block}.0.0/16`,
        AvailableIpAddressCount: Math.max(0, subnet.freeAddresses),
        MapPublicIpOnLaunch: subnet.isPublic ?? false,
        Tags: tagList(subnet.tags),
      }));
      return { Subnets, NextToken };
    });
  }

  private groupsRoute(): Route {
    return route(DescribeSecurityGroupsCommand, (input) => {
      for (const id of filterValues(input.Filters, 'group-id')) this.group(id);
      if (input.GroupNames) throw awsError('VPCIdNotSpecified', 'No default VPC for this user');
      const missing = input.GroupIds?.find((id) => !this.group(id));
      if (missing) throw awsError('InvalidGroup.NotFound', `The security group '${missing}' does not exist`);
      const fields: Fields<SecurityGroup> = { 'group-id': ({ id }) => id, 'group-name': ({ name }) => name };
      for (const name of this.context.permissive ? filterValues(input.Filters, 'group-name') : [])
        if (!this.groups.some(matcher([{ Name: 'group-name', Values: [name] }], fields)))
          this.addGroup({ name: name.replace(/[*?]/g, 'x') });
      const { items, NextToken } = pageOf(this.groups, this.matcher(input.Filters, input.GroupIds, fields), input);
      const SecurityGroups = items.map(({ id, name, tags }) => ({
        GroupId: id,
        GroupName: name,
        VpcId: VPC_ID,
        OwnerId: this.context.accountId,
        Tags: tagList(tags),
      }));
      return { SecurityGroups, NextToken };
    });
  }

  private matcher<T extends Resource>(
    filters: Filter[] = [],
    ids: string[] | undefined,
    own: Fields<T>,
  ): (item: T) => boolean {
    const fields = { ...own, 'vpc-id': () => VPC_ID };
    const strictly = matcher<T>(filters, fields, ({ tags }) => tags);
    const loosely = matcher<T>(
      filters.filter((filter) => !isTagFilter(filter)),
      fields,
    );
    return (item) =>
      (ids?.includes(item.id) ?? true) && (this.context.permissive && item.isDefault ? loosely(item) : strictly(item));
  }
}
