import { DescribeInstanceStatusCommand, type InstanceStatus } from '@aws-sdk/client-ec2';
import type { Ports } from '../../ports.ts';
import type { Impairment } from '../compute.ts';
import { describeAll } from './paging.ts';

/** EC2 goes on listing an event for days after it is over, and marks it only in its description. */
const OVER = /^\[(Completed|Canceled)\]/;

/** The call takes no tag filter, and its other filters cannot be joined by "or", so every running instance is read. */
export async function listImpairments(ports: Ports<'ec2'>): Promise<Impairment[]> {
  const statuses = await describeAll(ports, DescribeInstanceStatusCommand, { MaxResults: 1000 }, 'InstanceStatuses');
  return statuses.flatMap(impairmentsOf);
}

function impairmentsOf({ InstanceId: id = '', Events = [], ...status }: InstanceStatus): Impairment[] {
  const checks = Object.entries({ system: status.SystemStatus, instance: status.InstanceStatus })
    .filter(([, check]) => check?.Status === 'impaired')
    .map(
      ([name, check]): Impairment => ({
        id,
        cause: 'status-check',
        detail: `its ${name} status check fails`,
        sinceMs: check?.Details?.find((detail) => detail.ImpairedSince)?.ImpairedSince?.getTime(),
      }),
    );
  const events = Events.filter((event) => !OVER.test(event.Description ?? '')).map(
    (event): Impairment => ({
      id,
      cause: 'scheduled-event',
      detail: `EC2 has scheduled ${event.Code}`,
      dueAtMs: event.NotBefore?.getTime(),
    }),
  );
  return [...checks, ...events];
}
