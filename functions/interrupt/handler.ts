import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { instanceIdOf, isOurs, providerIdOf } from '../../shared/model/claim-records.ts';
import { clusterConnector } from '../adapters/eks.ts';
import { whyObserving } from '../adapters/handover.ts';
import { NODE_CLAIMS } from '../adapters/kube/kinds.ts';
import type { Handler, Ports } from '../ports.ts';
import { handleNotices } from './handle-notices.ts';
import { noticesIn } from './notices.ts';

export function createInterruptHandler(ports: Ports<'eks' | 'sfn' | 'sqs'>): Handler<SQSEvent, SQSBatchResponse> {
  const connect = clusterConnector(ports);
  return async ({ Records }) => {
    const notices = Records.flatMap(({ messageId, body }) =>
      noticesIn(body, ports.clock.now()).map((notice) => ({ messageId, notice })),
    );
    if (notices.length === 0) return { batchItemFailures: [] };
    const { kube } = await connect();
    const all = await kube.list(NODE_CLAIMS);
    if (await whyObserving(ports, kube, all)) return { batchItemFailures: [] };

    const claims = new Map(all.filter(isOurs).map((claim) => [instanceIdOf(providerIdOf(claim)), claim]));
    const cases = notices.flatMap(({ messageId, notice }) => {
      const claim = claims.get(notice.instanceId);
      return claim ? [{ messageId, notice, claim }] : [];
    });
    const failed = new Set((await handleNotices(ports, kube, cases)).map(({ messageId }) => messageId));
    return { batchItemFailures: [...failed].map((itemIdentifier) => ({ itemIdentifier })) };
  };
}
