import { DescribeInstanceStatusCommand } from '@aws-sdk/client-ec2';
import type { Context } from './context.ts';
import { MAINTENANCE_NOTICE_MS } from './events.ts';
import type { FakeInstance, Instances } from './instances.ts';
import { matcher, pageOf } from './query.ts';
import { notSimulated, type Route, route } from './service.ts';

const INITIALIZING_MS = 120_000;

export type StatusCheck = 'system' | 'instance';

interface ScheduledEvent {
  Code: string;
  Description: string;
  NotBefore: Date;
}

/** Status checks and scheduled events. EC2 sends no event for a failed check: one has to ask. */
export class Health {
  /** By "instance ID/check". */
  private readonly failingSinceMs = new Map<string, number>();
  private readonly events = new Map<string, ScheduledEvent[]>();

  constructor(
    private readonly context: Context,
    private readonly instances: Instances,
  ) {}

  impair({ id }: FakeInstance, check: StatusCheck): () => void {
    this.failingSinceMs.set(`${id}/${check}`, this.context.now());
    return () => void this.failingSinceMs.delete(`${id}/${check}`);
  }

  schedule({ id }: FakeInstance, Code: string): () => void {
    const NotBefore = new Date(this.context.now() + MAINTENANCE_NOTICE_MS);
    const event = { Code, NotBefore, Description: 'The instance is running on degraded hardware' };
    this.events.set(id, [...(this.events.get(id) ?? []), event]);
    return () => {
      event.Description = `[Canceled] ${event.Description}`;
    };
  }

  route(): Route {
    return route(DescribeInstanceStatusCommand, (input) => {
      if (input.InstanceIds || input.IncludeAllInstances) throw notSimulated('the status of chosen instances');
      const matches = matcher<FakeInstance>(input.Filters, { 'availability-zone': ({ zone }) => zone });
      const isListed = (instance: FakeInstance): boolean =>
        instance.state === 'running' && !!this.instances.visible(instance.id) && matches(instance);
      const { items, NextToken } = pageOf(this.instances.all, isListed, input);
      const InstanceStatuses = items.map((instance) => ({
        InstanceId: instance.id,
        AvailabilityZone: instance.zone,
        InstanceState: { Code: 16, Name: 'running' },
        SystemStatus: this.describe(instance, 'system'),
        InstanceStatus: this.describe(instance, 'instance'),
        Events: this.events.get(instance.id),
      }));
      return { InstanceStatuses, NextToken };
    });
  }

  private describe({ id, launchedAtMs }: FakeInstance, check: StatusCheck): object {
    const sinceMs = this.failingSinceMs.get(`${id}/${check}`);
    const Name = 'reachability';
    if (sinceMs !== undefined)
      return { Status: 'impaired', Details: [{ Name, Status: 'failed', ImpairedSince: new Date(sinceMs) }] };
    return this.context.now() - launchedAtMs < INITIALIZING_MS
      ? { Status: 'initializing', Details: [{ Name, Status: 'initializing' }] }
      : { Status: 'ok', Details: [{ Name, Status: 'passed' }] };
  }
}
