import { expect, it } from 'vitest';
import { deploymentObstacle } from '../../../shared/guards/surge/obstacles.ts';
import { abandonedSurges, surgeOf } from '../../../shared/guards/surge/progress.ts';
import { surgeStart } from '../../../shared/guards/surge/record.ts';
import { protections } from '../../../shared/handover/wave.ts';
import { evictionGate } from '../../../shared/lifecycle/eviction-gate.ts';
import { describeBlocker } from '../../../shared/messages/blockers.ts';
import { DEFAULT_POLICY } from '../../../shared/model/policy.ts';
import { minutesAgo, NOW, node, pod, snapshotOf } from '../../builders.ts';
import { going, host, pdb, pool, preview, whyKept } from '../disruption/previews.ts';

const policy = { ...DEFAULT_POLICY, surgePods: true };
const labels = { app: 'web', 'pod-template-hash': 'bcd' };
const web = (index, options) =>
  pod(`web-bcd-${index}`, { labels, annotations: { 'dovetail/surge': 'true' }, ...options });
const fresh = (replica) => ({ ...replica, metadata: { ...replica.metadata, creationTimestamp: minutesAgo(1) } });
const apart = (topologyKey) => ({
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchLabels: { app: 'web' } } }],
  },
});
const spread = (rest) => ({
  topologySpreadConstraints: [
    { maxSkew: 1, topologyKey: 'topology.kubernetes.io/zone', labelSelector: { matchLabels: { app: 'web' } }, ...rest },
  ],
});
const claim = (mode) => ({
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data', namespace: 'default' },
  spec: { accessModes: [mode] },
});
const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];

it.each([
  ['nothing', {}, [], /^$/],
  ['a value that is not true', { annotations: { 'dovetail/surge': 'yes' } }, [], /"yes" is not "true"/],
  ['a ReadWriteOnce volume', { volumes }, [claim('ReadWriteOnce')], /volume data attaches to one node/],
  ['a ReadWriteMany volume', { volumes }, [claim('ReadWriteMany')], /^$/],
  ['anti-affinity by host', { affinity: apart('kubernetes.io/hostname') }, [], /^$/],
  ['anti-affinity by zone', { affinity: apart('topology.kubernetes.io/zone') }, [], /anti-affinity/],
  ['a spread by zone', spread(), [], /count it against its replacement/],
  ['a spread of its own revision', spread({ matchLabelKeys: ['pod-template-hash'] }), [], /^$/],
  ['a spread that is only preferred', spread({ whenUnsatisfiable: 'ScheduleAnyway' }), [], /^$/],
  ['a toleration of every taint', { tolerations: [{ operator: 'Exists' }] }, [], /same node/],
  ['another controller', { owner: 'Job' }, [], /not belong to a Deployment/],
])('judges a lone pod with %s', (_, options, others, expected) => {
  const lone = web(1, { nodeName: 'a', ...options });
  const surge = surgeOf(lone, snapshotOf([pool(), host('a', 'large'), lone, others], { policy }));
  expect(surge.blocker ? describeBlocker(surge.blocker) : '').toMatch(expected);
  expect(surge.stage).toBe(surge.blocker ? 'impossible' : 'due');
});

it('starts on a node whose PDB only a surge can satisfy, and says so', () => {
  const plan = (budget, ...more) =>
    preview([pool(), host('a', '4xlarge'), web(1, { nodeName: 'a' }), budget, more], { policy });
  expect(plan(pdb('web', 0)).disruptions[0].detail).toMatch(/a replacement starts first for pod default\/web-bcd-1/);
  expect(whyKept(plan(pdb('web', 0, { desiredHealthy: 2 })), 'a')).toMatch(/allows no disruption/);
  expect(going(plan(pdb('web', 0), node('b'), web(2, { nodeName: 'b' })))).toEqual([]);
});

/** A drain in which the pod surged so many minutes ago. */
function draining(minutes, ...others) {
  const old = web(1, { nodeName: 'a' });
  const { metadata } = surgeStart(old, NOW - minutes * 60_000);
  old.metadata = { ...old.metadata, ...metadata, labels: { ...labels, ...metadata.labels } };
  const [itsNode, itsClaim] = host('a', 'large');
  itsClaim.metadata.deletionTimestamp = minutesAgo(minutes);
  const snapshot = snapshotOf([pool(), itsNode, itsClaim, old, node('b'), others], { policy });
  return { old, snapshot, claim: itsClaim };
}

it('counts the replacement as demand, and not the pod that waits for it', () => {
  expect(draining(0, web(2)).snapshot.demand.map(({ metadata }) => metadata.name)).toEqual(['web-bcd-2']);
});

it("waits out the Deployment's minReadySeconds", () => {
  const replacement = web(2, { nodeName: 'b' });
  replacement.status.conditions[0].lastTransitionTime = minutesAgo(1);
  const { old, snapshot, claim: itsClaim } = draining(2, replacement);
  const waits = (minReadySeconds) =>
    evictionGate(snapshot, itsClaim, new Map([['default/web', { spec: { minReadySeconds } }]])).blocker(old)?.kind;
  expect([waits(90), waits(30)]).toEqual(['surge-waiting', undefined]);
});

it.each([
  ['has no replacement yet', 0.5, [], 0],
  ['gets no replacement, as under a quota', 2, [], 1],
  ['has a replacement that is starting', 9, [fresh(web(2))], 0],
  ['gets no replacement beside a replica that was never Ready', 2, [web(2)], 1],
  ['has a replacement that does not start', 11, [fresh(web(2))], 1],
  ['is still held up with a Ready replacement', 21, [web(2, { nodeName: 'b' })], 1],
])('in a drain, puts back only a pod that is stuck: one that %s', (_, minutes, others, count) => {
  expect(abandonedSurges(draining(minutes, others).snapshot)).toHaveLength(count);
});

it('puts back a pod whose surge is overdue, although its claim is not being deleted', () => {
  const { snapshot, claim: itsClaim } = draining(21, web(2, { nodeName: 'b' }));
  delete itsClaim.metadata.deletionTimestamp;
  expect(abandonedSurges(snapshot)).toHaveLength(1);
});

it('refuses a minReadySeconds that outlasts a move', () => {
  const obstacles = [599, 600].map((minReadySeconds) => deploymentObstacle({ spec: { minReadySeconds } }));
  expect(obstacles).toEqual([undefined, { kind: 'slow-to-be-available' }]);
});

it('keeps a migration from taking a lone pod down', () => {
  const found = (...others) => protections(snapshotOf([node('a'), web(1, { nodeName: 'a' }), others]), new Set(['a']));
  expect([found(), found(web(2, { nodeName: 'a' }))]).toEqual([[expect.stringContaining('scale it to two')], []]);
});
