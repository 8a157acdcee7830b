import { AnyPrincipal, Effect, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { Queue, QueueEncryption } from 'aws-cdk-lib/aws-sqs';
import { Duration } from 'aws-cdk-lib/core';
import type { Construct } from 'constructs';
import { FUNCTION_SPECS, type Functions } from './functions.ts';
import { capitalised } from './names.ts';

/** Each queue is named after the function that it feeds. */
export const QUEUE_NAMES = ['plan', 'catalog', 'interrupt'] as const;
export type QueueName = (typeof QUEUE_NAMES)[number];
export type Queues = Record<QueueName, Queue>;

/**
 * Lambda refuses a visibility below the function's timeout. AWS advises six times that, but a message in flight
 * blocks its whole FIFO group, and a Spot notice lasts only two minutes.
 */
const VISIBILITY_MARGIN_SECONDS = 5;

export function createQueues(scope: Construct): Queues {
  return {
    // An old message is of no use, since the next scheduled one asks for the same work.
    plan: createQueue(scope, 'plan', { fifo: true, tries: 5, retention: Duration.hours(1) }),
    catalog: createQueue(scope, 'catalog', { fifo: true, tries: 3, retention: Duration.hours(1) }),
    // AWS sends a notice only once, and a maintenance notice matters for days.
    interrupt: createQueue(scope, 'interrupt', { fifo: false, tries: 20, retention: Duration.days(4) }),
  };
}

/** Without this, anyone in the account with `sqs:SendMessage` could forge a notice and have a node drained. */
export function refuseOtherSenders(queues: Queues, functions: Functions): void {
  const ours = Object.values(functions).map(({ role }) => role.roleArn);
  // The dead-letter queues need it too, since a redrive would deliver a forged message.
  for (const queue of Object.values(queues).flatMap((live) => [live, live.deadLetterQueue?.queue ?? []].flat())) {
    queue.addToResourcePolicy(
      new PolicyStatement({
        effect: Effect.DENY,
        principals: [new AnyPrincipal()],
        actions: ['sqs:SendMessage'],
        resources: [queue.queueArn],
        conditions: {
          // A service needs an Allow in this policy, and only our rules have one.
          Bool: { 'aws:PrincipalIsAWSService': 'false' },
          ArnNotEquals: { 'aws:PrincipalArn': ours },
          // An operator may still redrive dead letters.
          StringNotEqualsIfExists: { 'aws:CalledViaLast': 'sqs.amazonaws.com' },
        },
      }),
    );
  }
}

function createQueue(
  scope: Construct,
  name: QueueName,
  { fifo, tries, retention }: { fifo: boolean; tries: number; retention: Duration },
): Queue {
  // EventBridge can send to a queue under SQS's own encryption, but not under the AWS-managed KMS key.
  const common = { encryption: QueueEncryption.SQS_MANAGED, enforceSSL: true, ...(fifo && { fifo }) };
  const deadLetters = new Queue(scope, `${capitalised(name)}DeadLetters`, {
    ...common,
    retentionPeriod: Duration.days(14),
  });
  return new Queue(scope, `${capitalised(name)}Queue`, {
    ...common,
    // A rule cannot give a deduplication ID.
    ...(fifo && { contentBasedDeduplication: true }),
    retentionPeriod: retention,
    visibilityTimeout: Duration.seconds(FUNCTION_SPECS[name].timeoutSeconds + VISIBILITY_MARGIN_SECONDS),
    deadLetterQueue: { queue: deadLetters, maxReceiveCount: tries },
  });
}
