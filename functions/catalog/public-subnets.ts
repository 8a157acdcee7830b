import { DescribeRouteTablesCommand, type RouteTable, type Subnet } from '@aws-sdk/client-ec2';
import { describeAll } from '../adapters/ec2/paging.ts';
import { isTransientAwsError } from '../adapters/retry.ts';
import type { Ports } from '../ports.ts';

/** The subnets that route to an internet gateway. */
export async function publicSubnets(ports: Ports<'ec2'>, subnets: readonly Subnet[]): Promise<Subnet[]> {
  const Filters = [{ Name: 'vpc-id', Values: [...new Set(subnets.flatMap((subnet) => subnet.VpcId ?? []))] }];
  const reading = describeAll(ports, DescribeRouteTablesCommand, { Filters, MaxResults: 100 }, 'RouteTables');
  const tables = await reading.catch((error: unknown): RouteTable[] => {
    if (isTransientAwsError(error)) throw error;
    return [];
  });
  return subnets.filter((subnet) => {
    const table = tableOf(subnet, tables);
    // Without sight of the routes, handing out public addresses is the best sign.
    return table ? table.Routes?.some((route) => route.GatewayId?.startsWith('igw-')) : subnet.MapPublicIpOnLaunch;
  });
}

/** A subnet with no table of its own uses its VPC's main one. */
function tableOf({ SubnetId, VpcId }: Subnet, tables: readonly RouteTable[]): RouteTable | undefined {
  return (
    tables.find((table) => table.Associations?.some((each) => each.SubnetId === SubnetId)) ??
    tables.find((table) => table.VpcId === VpcId && table.Associations?.some((each) => each.Main))
  );
}
