import { expect, it } from 'vitest';
import { EMPTY_LEDGER } from '../../../shared/model/ledger.ts';
import { minutesAgo, node } from '../../builders.ts';
import { bought, going, host, pool, preview, whyKept } from './previews.ts';

const FULL = { cpu: '1500m' };
const expiring = (rest) => pool({ sizes: ['large'], template: { expireAfter: '1h' }, ...rest });
const replicas = () => [...'abc'].map((name, index) => host(name, 'large', { [`web-${index}`]: FULL }));

it('replaces overdue nodes one at a time, whatever the budget', () => {
  const fleet = [...'abc'].map((name) => host(name, 'large', { [name]: FULL }));
  for (const nodes of ['0', '100%']) {
    const plan = preview([expiring({ disruption: { budgets: [{ nodes }] } }), fleet]);
    expect([bought(plan), whyKept(plan, 'c')]).toEqual([['c6i.large'], expect.stringContaining('one at a time')]);
  }
});

it('keeps an overdue node at the limit if its workload could not bear to lose it', () => {
  const both = host('a', 'large', { 'web-0': { cpu: '700m' }, 'web-1': { cpu: '700m' } });
  expect(going(preview([expiring({ limits: { cpu: '2' } }), both]))).toEqual([]);
});

it('lets expired nodes go only one at a time when the pool is at its limit', () => {
  expect(preview([expiring({ limits: { cpu: '6' } }), replicas()]).disruptions).toMatchObject([
    { reason: 'Expired', replacements: [] },
  ]);
});

it('keeps an expired node while EC2 has no capacity to replace it', () => {
  const shunned = [...'abcdef'].map((letter) => ({
    instanceType: 'c6i.large',
    zone: `us-east-1${letter}`,
    capacityType: 'on-demand',
    untilMs: Infinity,
  }));
  expect(going(preview([expiring(), replicas()], { ledger: { ...EMPTY_LEDGER, shunned } }))).toEqual([]);
});

it('keeps an overdue node whose pod has nowhere to go, or whose lone replica would wait for a node that may not work', () => {
  const lost = replicas().slice(0, 2);
  for (const [, , { spec }] of lost) spec.nodeSelector = { disk: 'gone' };
  expect(going(preview([expiring(), lost]))).toEqual([]);
  const goingUnder = (sizes) =>
    going(preview([expiring({ sizes, limits: { nodes: '1' } }), host('a', 'large', { api: FULL })]));
  expect([goingUnder(['xlarge']), goingUnder(['large'])]).toEqual([[], ['a']]);
});

it('with a deadline, does not let a pod with nowhere to go cost its neighbours, or other pools, their replacements', () => {
  const stuck = host('a', 'large', { lost: { cpu: '100m', nodeSelector: { disk: 'gone' } }, web: FULL });
  stuck[1].spec.terminationGracePeriod = '1h';
  const taints = [{ key: 'team', effect: 'NoSchedule' }];
  const oversized = host(
    'b',
    '4xlarge',
    { api: { ...FULL, tolerations: [{ key: 'team', operator: 'Exists' }] } },
    { pool: 'other', taints },
  );
  const plan = preview([expiring(), stuck, pool({ name: 'other', template: { taints } }), oversized]);
  expect(plan.disruptions).toMatchObject([
    { reason: 'Expired', replacements: [{ pods: ['default/web'] }] },
    { reason: 'Underutilized', nodes: ['b'] },
  ]);
});

it('buys a replacement for a drifted node although its pods would fit on other drifted nodes', () => {
  const fleet = [...'abc'].map((name) => host(name, 'xlarge', { [name]: {} }));
  expect(bought(preview([pool({ sizes: ['large'], disruption: { budgets: [{ nodes: '1' }] } }), fleet]))).toEqual([
    'c6i.large',
  ]);
  expect(preview([pool({ sizes: ['large'] }), fleet[0], node('theirs')]).disruptions).toMatchObject([
    { reason: 'Drifted', replacements: [] },
  ]);
});

function withSickNode(minutes) {
  const [sick, ...rest] = host('sick', 'large', {
    big: { cpu: '1', annotations: { 'karpenter.sh/do-not-disrupt': 'true' } },
  });
  sick.status.conditions.push({ type: 'KernelReady', status: 'False', lastTransitionTime: minutesAgo(minutes) });
  return preview([
    pool({ sizes: ['large'] }),
    sick,
    rest,
    host('a', 'large', { web: { cpu: '930m' } }, { allocatable: { cpu: '1' } }),
  ]);
}

it('moves no pod to an unhealthy node', () => {
  expect(going(withSickNode(10))).toEqual([]);
});

it('shows the launch that a repair needs', () => {
  const { disruptions, launches } = withSickNode(40);
  expect(disruptions).toMatchObject([{ reason: 'Unhealthy', nodes: ['sick'] }]);
  expect(launches).toMatchObject([{ pods: ['default/big'] }]);
});
