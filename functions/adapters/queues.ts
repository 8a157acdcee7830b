import { SendMessageCommand } from '@aws-sdk/client-sqs';
import type { PlanMessage } from '../contracts/messages.ts';
import type { Ports } from '../ports.ts';
import { callAws } from './retry.ts';

const BETWEEN_ASKS_MS = 4000;

export function wakePlanner(
  ports: Ports<'sqs'>,
  reason: string,
  fields: Omit<PlanMessage, 'version' | 'reason'> = {},
): Promise<void> {
  return send(ports, ports.settings.planQueueUrl, 'plan', { version: 1, reason, ...fields });
}

/** Any number of callers may ask: SQS drops all but one of the messages in each interval. */
export function askPlannerToBind(ports: Ports<'sqs'>): Promise<void> {
  const message = { version: 1, reason: 'nodes are cordoned for their pods', arrivals: true } as const;
  const id = `seat-${Math.floor(ports.clock.now() / BETWEEN_ASKS_MS)}`;
  return send(ports, ports.settings.planQueueUrl, 'plan', message, id);
}

export function wakeCatalog(ports: Ports<'sqs'>, reason: string): Promise<void> {
  return send(ports, ports.settings.catalogQueueUrl, 'catalog', { version: 1, reason });
}

async function send(
  ports: Ports<'sqs'>,
  queueUrl: string,
  group: string,
  message: PlanMessage,
  // SQS drops a repeated ID for five minutes, which would lose the second of two equal wake-ups.
  id = `${ports.clock.now()}-${ports.random()}`,
): Promise<void> {
  const input = {
    QueueUrl: queueUrl,
    MessageBody: JSON.stringify(message),
    MessageGroupId: group,
    MessageDeduplicationId: id,
  };
  await callAws(ports, () => ports.aws.sqs.send(new SendMessageCommand(input)));
}
