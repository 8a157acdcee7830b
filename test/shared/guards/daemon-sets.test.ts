import { expect, it } from 'vitest';
import { daemonSet, minutesAgo, pod } from '../../builders.ts';
import { bought, going, host, pool, preview, whyKept } from '../disruption/previews.ts';

const full = (name) => host(name, 'large', { [name]: { cpu: '1500m' } });

/** The node is 600 minutes old. */
function agent({ setMinutes = 10, podMinutes = setMinutes, cpu = '600m', nominatedNodeName, ...spec } = {}) {
  const set = daemonSet('agent', { cpu, ...spec });
  set.metadata.creationTimestamp = minutesAgo(setMinutes);
  const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] }];
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  const pending = pod('agent-1', { owner: 'DaemonSet', cpu, affinity });
  pending.metadata.creationTimestamp = minutesAgo(podMinutes);
  pending.status.nominatedNodeName = nominatedNodeName;
  return [set, pending];
}

it.each([
  ['is new', {}, ['c6i.xlarge']],
  ['has grown', { setMinutes: 700, podMinutes: 10 }, ['c6i.xlarge']],
  ['has only just been refused', { setMinutes: 1 }, []],
  ['is preempting', { nominatedNodeName: 'a' }, []],
  ['is refused for something other than room', { cpu: '100m' }, []],
  [
    'was there when the node was bought, so that the next would fare no better',
    { setMinutes: 700, podMinutes: 600 },
    [],
  ],
])('judges a full node when the DaemonSet %s', (_, options, expected) => {
  expect(bought(preview([pool(), full('a'), agent(options)]))).toEqual(expected);
});

it('does nothing in a pool that has turned it off', () => {
  expect(going(preview([pool({ annotations: { 'dovetail/fit-daemonsets': 'false' } }), full('a'), agent()]))).toEqual(
    [],
  );
});

it('previews a DaemonSet that is not applied yet, within the budget for drift', () => {
  const disruption = { budgets: [{ nodes: '1', reasons: ['Drifted'] }] };
  const plan = preview([pool({ disruption }), full('a'), full('b'), daemonSet('agent', { cpu: '600m' })]);
  expect(plan.disruptions).toMatchObject([
    { reason: 'Drifted', detail: 'it lacks the cpu for DaemonSet default/agent' },
  ]);
});

it('replaces no node for a DaemonSet that selects a label which its replacement would not be bought with', () => {
  const labels = { feature: 'found' };
  const [itsNode, claim, tenant] = full('a');
  const labelled = (object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, ...labels } },
  });
  const selecting = agent({ nodeSelector: labels });
  expect(going(preview([pool(), labelled(itsNode), claim, tenant, selecting]))).toEqual([]);
  expect(bought(preview([pool({ labels }), labelled(itsNode), labelled(claim), tenant, selecting]))).toEqual([
    'c6i.xlarge',
  ]);
});

it('buys nothing for a host port that would be as contested on a new node', () => {
  const ports = [{ containerPort: 80, hostPort: 80 }];
  const [itsNode, claim, tenant] = full('a');
  const [set, pending] = agent({ cpu: '10m' });
  for (const { spec } of [tenant, set.spec.template, pending]) spec.containers[0].ports = ports;
  const plan = preview([pool(), itsNode, claim, tenant, set, pending]);
  expect([going(plan), whyKept(plan, 'a')]).toEqual([[], expect.stringContaining('lacks the host port 80')]);
});
