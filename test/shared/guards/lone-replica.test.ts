import { expect, it } from 'vitest';
import { audit } from '../../../shared/audit/audit.ts';
import { surgeOf } from '../../../shared/guards/surge/progress.ts';
import { unableNote } from '../../../shared/guards/surge/unable.ts';
import { minutesAgo, NOW, node, ON_DEMAND, ourNode, pod, snapshotOf } from '../../builders.ts';
import { going, host, pdb, pool as poolOf, preview, whyKept } from '../disruption/previews.ts';

const labels = { app: 'web', 'pod-template-hash': 'bcd' };
const web = (index, options) => pod(`web-bcd-${index}`, { labels, nodeName: 'a', ...options });
const pool = (options) => poolOf({ requirements: ON_DEMAND, ...options });
const AWAY = {
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: [
      { topologyKey: 'topology.kubernetes.io/zone', labelSelector: { matchLabels: { app: 'other' } } },
    ],
  },
};
const OFF = { 'dovetail/surge': 'false' };
const withoutRight = {
  kind: 'Namespace',
  metadata: { name: 'dovetail', annotations: { 'dovetail/no-surge-right': 'the cluster is old' } },
};
/** From an m6i.large to a c6i.large saves $0.011 of $0.096. */
const smallSaving = (lone, ...others) => [ourNode('a', { type: 'm6i.large' }), lone, others];

it.each([
  ['is annotated not to surge', [pool(), web(1, { annotations: OFF })], /surge: "false"/],
  ['is in a pool that does not surge', [pool({ annotations: OFF }), web(1)], /surge: "false"/],
  ['is of a StatefulSet', [pool(), pod('db-0', { nodeName: 'a', owner: 'StatefulSet' })], /not belong to a Deployment/],
  ["is on its node's network", [pool(), web(1, { hostNetwork: true })], /node's ports/],
  ['could surge only once the drain has begun', [pool(), web(1, { affinity: AWAY })], /only in the drain/],
  ['is in a cluster that grants no right to surge', [pool(), web(1), withoutRight], /the cluster is old/],
])('does not take a lone replica down for a small saving if it %s', (_, objects, cause) => {
  const reason = whyKept(preview(smallSaving(objects)), 'a');
  expect(reason).toMatch(/is a lone replica that will not surge .* less than \$0\.0500 an hour/);
  expect(reason).toMatch(cause);
});

it.each([
  ['surges', [pool(), web(1)]],
  [
    'asks to surge in a pool that does not',
    [pool({ annotations: OFF }), web(1, { annotations: { 'dovetail/surge': 'true' } })],
  ],
  [
    'is safe to evict',
    [pool(), web(1, { annotations: { ...OFF, 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' } })],
  ],
  ['has a PDB that allows it', [pool({ annotations: OFF }), web(1), pdb('web', 1, { desiredHealthy: 0 })]],
  ['is in a pool with a minimum of its own', [pool({ annotations: { ...OFF, 'dovetail/min-saving': '5%' } }), web(1)]],
])('moves a lone replica for a small saving if it %s', (_, objects) => {
  expect(going(preview(smallSaving(objects)))).toEqual(['a']);
});

it('is named by the audit as a policy', () => {
  const { causes } = audit(snapshotOf(smallSaving([pool({ annotations: OFF }), web(1)])), {});
  expect(causes).toMatchObject([{ cause: 'policy', detail: expect.stringContaining('lone replica') }]);
});

it('takes a lone replica down only for $0.05 an hour and a quarter of its node', () => {
  const plan = (type, cpu) =>
    preview([pool({ annotations: OFF }), ourNode('a', { type, allocatable: { cpu: '15890m' } }), web(1, { cpu })]);
  expect(whyKept(plan('m6i.4xlarge', '12'), 'a')).toMatch(/less than \$0\.1920 an hour/);
  expect(going(plan('m6i.4xlarge', '6'))).toEqual(['a']);
});

it.each([
  [23 * 60, []],
  [25 * 60, ['a']],
])("believes for a day a workflow's note that a pod cannot surge: after %i minutes", (minutes, nodes) => {
  const [itsNode, claim] = ourNode('a', { type: 'm6i.large' });
  Object.assign(claim.metadata.annotations, unableNote(claim, web(1), NOW - minutes * 60_000).metadata.annotations);
  expect(going(preview([pool(), itsNode, claim, web(1)]))).toEqual(nodes);
});

it.each([
  [{ type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%' } }, 'due', 'due'],
  [{ type: 'RollingUpdate', rollingUpdate: { maxSurge: 0 } }, undefined, 'due'],
  [{ type: 'RollingUpdate', rollingUpdate: { maxSurge: '0%' } }, undefined, 'due'],
  [{ type: 'Recreate' }, undefined, 'impossible'],
])('judges a pod that did not ask, and one that did, under the strategy %j', (strategy, unasked, asked) => {
  const stageOf = (lone) =>
    surgeOf(lone, snapshotOf([pool(), host('a', 'large'), lone]), new Map([['default/web', { spec: { strategy } }]]))
      ?.stage;
  expect([stageOf(web(1)), stageOf(web(1, { annotations: { 'dovetail/surge': 'true' } }))]).toEqual([unasked, asked]);
});

it.each([
  [9, undefined],
  [11, 'due'],
])('surges the only Ready replica once the others have long been unready: after %i minutes', (minutes, stage) => {
  const [ready, other] = [web(1), web(2, { nodeName: 'b' })];
  other.status.conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: minutesAgo(minutes) }];
  expect(surgeOf(ready, snapshotOf([pool(), host('a', 'large'), node('b'), ready, other]))?.stage).toBe(stage);
});
