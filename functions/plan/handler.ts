import { ChangeMessageVisibilityCommand } from '@aws-sdk/client-sqs';
import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { SECOND_MS } from '../../shared/model/duration.ts';
import { parseRecord } from '../../shared/model/stored.ts';
import { catalogReader } from '../adapters/catalog-store.ts';
import { ec2Compute } from '../adapters/ec2/compute.ts';
import { clusterConnector } from '../adapters/eks.ts';
import { callAws, errorMessage } from '../adapters/retry.ts';
import { type PlanMessage, planMessageSchema } from '../contracts/messages.ts';
import type { Handler } from '../ports.ts';
import type { PlanPorts, PlanRequest } from './context.ts';
import { newNodeHandler } from './new-nodes.ts';
import { runPlan } from './run.ts';

/** The queue's visibility timeout exceeds the function's, so after a crash it would block every plan for minutes. */
const VISIBILITY_SECONDS = 25;
const RENEWAL_MS = 8 * SECOND_MS;

export function createPlanHandler(ports: PlanPorts): Handler<SQSEvent, SQSBatchResponse> {
  const connect = clusterConnector(ports);
  const readCatalog = catalogReader(ports);
  const compute = ec2Compute(ports);
  const handleNewNodes = newNodeHandler();

  return async ({ Records }, invocation) => {
    const finished = new AbortController();
    const renewing = keepInFlight(ports, Records, finished.signal);
    try {
      const [{ kube }, catalog] = await Promise.all([connect(), readCatalog()]);
      const messages = Records.map(({ body }) => parseRecord(planMessageSchema, body));
      const arrivals = Records.filter((_, index) => messages[index]?.arrivals);
      if (catalog && arrivals.length > 0) {
        const sentAtMs = Math.max(...arrivals.map(({ attributes }) => Number(attributes.SentTimestamp)));
        await handleNewNodes({ ports, kube, invocation, catalog: async () => catalog }, sentAtMs);
      }
      if (arrivals.length === Records.length) return { batchItemFailures: [] };
      if (catalog) await runPlan({ ports, kube, compute, catalog, request: requestOf(messages) });
      else ports.logger.info('There is no catalog yet; the catalog function wakes the planner once it has stored one');
      return { batchItemFailures: [] };
    } finally {
      finished.abort();
      await renewing;
    }
  };
}

function requestOf(messages: readonly (PlanMessage | undefined)[]): PlanRequest {
  return {
    isSweep: messages.includes(undefined),
    proposals: messages.flatMap((message) => message?.proposals ?? []),
    podEvents: Object.assign({}, ...messages.map((message) => message?.podEvents)),
  };
}

/** Should a renewal fail, a second planner may start. The ledger's epoch lets only one of the two commit. */
async function keepInFlight(ports: PlanPorts, records: readonly SQSRecord[], finished: AbortSignal): Promise<void> {
  while (!finished.aborted) {
    const renewals = records.map(({ receiptHandle }) => {
      const input = {
        QueueUrl: ports.settings.planQueueUrl,
        ReceiptHandle: receiptHandle,
        VisibilityTimeout: VISIBILITY_SECONDS,
      };
      return callAws(ports, () => ports.aws.sqs.send(new ChangeMessageVisibilityCommand(input)));
    });
    const failure = (await Promise.allSettled(renewals)).find((result) => result.status === 'rejected');
    if (failure) ports.logger.warn('Could not renew a message', { cause: errorMessage(failure.reason) });
    await ports.clock.sleep(RENEWAL_MS, finished);
  }
}
