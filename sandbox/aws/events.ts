import { timestamp } from '../../shared/model/duration.ts';
import type { Context } from './context.ts';

/** As EventBridge delivers it. */
export interface AccountEvent {
  version: '0';
  id: string;
  source: string;
  'detail-type': string;
  account: string;
  time: string;
  region: string;
  resources: string[];
  detail: Record<string, unknown>;
}

const EC2_DETAIL_TYPES = {
  stateChange: 'EC2 Instance State-change Notification',
  spotWarning: 'EC2 Spot Instance Interruption Warning',
  reservationWarning: 'EC2 Capacity Reservation Instance Interruption Warning',
  rebalance: 'EC2 Instance Rebalance Recommendation',
};

export const MAINTENANCE_NOTICE_MS = 14 * 86_400_000;

export class Events {
  readonly listeners: ((event: AccountEvent) => void)[] = [];

  constructor(private readonly context: Context) {}

  maintenance(instanceId: string): void {
    const eventTypeCode = 'AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED';
    this.emit('aws.health', 'AWS Health Event', instanceId, {
      eventArn: `arn:aws:health:${this.context.region}::event/EC2/${eventTypeCode}/${this.context.newUuid()}`,
      service: 'EC2',
      eventTypeCode,
      eventTypeCategory: 'scheduledChange',
      startTime: new Date(this.context.now() + MAINTENANCE_NOTICE_MS).toUTCString(),
      affectedEntities: [{ entityValue: instanceId }],
    });
  }

  fromEc2(type: keyof typeof EC2_DETAIL_TYPES, instanceId: string, detail: object = {}): void {
    const arn = `arn:aws:ec2:${this.context.region}:${this.context.accountId}:instance/${instanceId}`;
    this.emit('aws.ec2', EC2_DETAIL_TYPES[type], arn, { 'instance-id': instanceId, ...detail });
  }

  private emit(source: string, detailType: string, resource: string, detail: Record<string, unknown>): void {
    const { context } = this;
    const event: AccountEvent = {
      version: '0',
      id: context.newUuid(),
      source,
      'detail-type': detailType,
      account: context.accountId,
      time: timestamp(context.now()),
      region: context.region,
      resources: [resource],
      detail,
    };
    for (const listener of this.listeners) listener(event);
  }
}
