import { type CapacityReservation, DescribeCapacityReservationsCommand, type Filter } from '@aws-sdk/client-ec2';
import type { Ports } from '../../ports.ts';
import { callAws, unlessCode } from '../retry.ts';
import { describeAll } from './paging.ts';

export function findReservations(ports: Ports<'ec2'>, Filters: Filter[]): Promise<CapacityReservation[]> {
  return describeAll(ports, DescribeCapacityReservationsCommand, { Filters, MaxResults: 1000 }, 'CapacityReservations');
}

/** One ID a call: there is no filter for IDs, and one unknown ID fails the whole call. */
export async function findReservation(ports: Ports<'ec2'>, id: string): Promise<CapacityReservation | undefined> {
  const command = new DescribeCapacityReservationsCommand({ CapacityReservationIds: [id] });
  const call = callAws(ports, () => ports.aws.ec2.send(command));
  return (await unlessCode(/^InvalidCapacityReservationId\./, call))?.CapacityReservations?.[0];
}
