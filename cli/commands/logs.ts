import { CloudWatchLogsClient } from '@aws-sdk/client-cloudwatch-logs';
import { LambdaClient } from '@aws-sdk/client-lambda';
import { errorCode, errorMessage } from '../../functions/adapters/retry.ts';
import { formatDuration } from '../../shared/model/duration.ts';
import { SYSTEM_PORTS } from '../aws/kubeconfig.ts';
import { type AwsOptions, openAws } from '../aws/session.ts';
import { InputError } from '../errors.ts';
import { formatEvent, type LogEvent } from '../logs/format.ts';
import { findLogGroups } from '../logs/groups.ts';
import { followEvents, readEvents, type Tail } from '../logs/tail.ts';
import { plainText } from '../terminal.ts';

export interface LogsOptions extends AwsOptions {
  follow?: boolean;
  /** In milliseconds. */
  since: number;
  claim?: string;
}

export async function runLogs(options: LogsOptions): Promise<number> {
  const aws = await openAws(options);
  const clusterName = aws.clusterName();
  const groups = await findLogGroups(aws.client(LambdaClient), clusterName).catch(
    explainFailure('lambda:ListFunctions'),
  );
  if (groups.length === 0)
    throw new InputError(
      `This account has no Dovetail functions for cluster "${clusterName}" in ${aws.region}; ` +
        'check --cluster-name, --region and --profile, or deploy the stack',
    );
  const { since, claim, follow } = options;
  const tail = { client: aws.client(CloudWatchLogsClient), groups, sinceMs: Date.now() - since, claim };
  await (follow ? printForever(tail) : printOnce(tail, since)).catch(explainFailure('logs:FilterLogEvents'));
  return 0;
}

async function printOnce(tail: Tail, sinceMs: number): Promise<void> {
  const events = await readEvents(tail);
  if (events.length === 0) note(`No lines in the last ${formatDuration(sinceMs)}; --since looks further back`);
  await print(events);
}

async function printForever(tail: Tail): Promise<void> {
  for await (const events of followEvents(tail, SYSTEM_PORTS.clock, note)) if (!(await print(events))) return;
}

/** Gives false once the reader has gone, as `head` does. */
async function print(events: readonly LogEvent[]): Promise<boolean> {
  for (const event of events) {
    const failure = await new Promise((resolve) => process.stdout.write(`${formatEvent(event)}\n`, resolve));
    if (failure) return false;
  }
  return true;
}

function note(message: string): void {
  process.stderr.write(`${plainText(message)}\n`);
}

function explainFailure(action: string): (error: unknown) => never {
  return (error) => {
    if (error instanceof InputError) throw error;
    const advice = /AccessDenied/.test(errorCode(error))
      ? `use credentials that allow ${action}`
      : 'check your credentials, Region and network';
    throw new InputError(`${action} failed: ${errorMessage(error) || errorCode(error)}; ${advice}`);
  };
}
