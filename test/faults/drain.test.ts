import { expect, it } from 'vitest';
import { KubeClient } from '../../functions/adapters/kube/client.ts';
import { drainRound } from '../../shared/lifecycle/drain.ts';
import { minutesAgo, NOW, ourNode, pod } from '../builders.ts';

it('evicts a critical pod only once the lower ones have stopped', () => {
  const [, claim] = ourNode('a');
  claim.metadata.deletionTimestamp = minutesAgo(1);
  const critical = pod('dns-1', { nodeName: 'a', priority: 2_000_000_000 });
  const stopping = pod('web-1', { nodeName: 'a' });
  stopping.metadata.deletionTimestamp = minutesAgo(0);
  const evicted = (pods) => drainRound({ claim }, pods, NOW, () => undefined).evict;
  expect([evicted([critical, stopping]), evicted([critical])]).toEqual([[], [critical]]);
});

it('outlasts a passing 401, and reports a lasting one', async () => {
  const answerAfter = async (refusals) => {
    const statuses = Array.from({ length: refusals }, () => 401);
    const transport = { request: async () => ({ status: statuses.pop() ?? 200 }) };
    const kube = new KubeClient(transport, { clock: { sleep: async () => {} }, random: () => 0 });
    return (await kube.send({ method: 'GET', path: '/api' })).status;
  };
  expect([await answerAfter(2), await answerAfter(3)]).toEqual([200, 401]);
});
