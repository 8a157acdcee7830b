import { expect, it } from 'vitest';
import { KubeClient } from '../../../functions/adapters/kube/client.ts';
import { stayingNodeCheck } from '../../../functions/adapters/kube/staying-nodes.ts';
import { node } from '../../builders.ts';

function cluster(latencyMs = 10) {
  const state = { nowMs: 0, node: node('a') };
  const clock = { now: () => state.nowMs, sleep: async () => {} };
  const request = async () => {
    const body = state.node;
    state.nowMs += latencyMs;
    return { status: body ? 200 : 404, body };
  };
  return { state, isStaying: stayingNodeCheck(new KubeClient({ request }, { clock, random: () => 0 }), clock) };
}

it.each([
  ['is tainted', node('a', { taints: [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }] })],
  ['is gone', undefined],
])('stops trusting a node within seconds once it %s', async (_, later) => {
  const { state, isStaying } = cluster();
  expect(await isStaying('a')).toBe(true);
  Object.assign(state, { node: later, nowMs: 3100 });
  expect(await isStaying('a')).toBe(false);
});

it('does not trust an answer that was slow to come', async () => {
  expect(await cluster(20_000).isStaying('a')).toBe(false);
});
