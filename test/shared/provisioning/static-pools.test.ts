import { describe, expect, it } from 'vitest';
import { audit } from '../../../shared/audit/audit.ts';
import { searchMoves } from '../../../shared/disruption/search.ts';
import { decide } from '../../../shared/lifecycle/decide.ts';
import { EMPTY_LEDGER } from '../../../shared/model/ledger.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { checkNodePool } from '../../../shared/validation/node-pool.ts';
import { daemonSet, minutesAgo, NOW, node, pod, snapshotOf } from '../../builders.ts';
import { bought, going, host, pdb, pool, preview, whyKept } from '../disruption/previews.ts';

const fixed = (replicas, rest) => pool({ name: 'fixed', replicas, ...rest });
const member = (name, size, pods, options) => host(name, size, pods, { pool: 'fixed', ...options });
const launched = ({ launches }) => launches.map(({ nodePool, instanceType }) => `${nodePool} ${instanceType}`);
const decided = (objects, ledger, proposals = []) => {
  let serial = 0;
  return decide(
    snapshotOf(objects, { ledger: { ...EMPTY_LEDGER, ...ledger } }),
    proposals,
    (prefix) => `${prefix}-${serial++}`,
  );
};

function marked([object, claim, ...pods], metadata) {
  const annotations = { ...claim.metadata.annotations, ...metadata.annotations };
  return [object, { ...claim, metadata: { ...claim.metadata, ...metadata, annotations } }, ...pods];
}
const atRisk = (objects) => marked(objects, { annotations: { 'dovetail/rebalance-at': minutesAgo(1) } });
const deleted = (objects) => marked(objects, { deletionTimestamp: minutesAgo(0) });

it.each([
  [{ weight: 5 }, 'error', /remove weight/],
  [{ limits: { cpu: '8' } }, 'error', /only its nodes/],
  [{ limits: { nodes: 2 } }, 'warning', /below its 3 replicas; try 4/],
  [{ limits: { nodes: '3' } }, 'warning', /before its replacement/],
])('objects to replicas with %j', (spec, severity, message) => {
  expect(checkNodePool(fixed(3, spec))).toMatchObject([{ severity, message: expect.stringMatching(message) }]);
});

describe('filling', () => {
  it('buys the cheapest nodes that hold the DaemonSets', () => {
    expect(launched(preview([fixed(2)]))).toEqual(['fixed c6i.large', 'fixed c6i.large']);
    expect(launched(preview([fixed(1), daemonSet('agent', { cpu: '3' })]))).toEqual(['fixed c6i.xlarge']);
  });

  it('gives pending pods that room first, and buys elsewhere for the rest', () => {
    const pods = [pod('web-1', { cpu: '1500m' }), pod('web-2', { cpu: '1500m' })];
    const { launches } = preview([fixed(1), pool(), pods]);
    expect(launches.map((launch) => [launch.nodePool, launch.pods.length])).toEqual([
      ['fixed', 1],
      ['general', 1],
    ]);
    expect(preview([fixed(1), pods]).unschedulable).toMatchObject([
      { reasons: [expect.stringMatching(/it is static/)] },
    ]);
  });

  it.each([
    ["the pool's nodes limit of 2", { limits: { nodes: 2 } }, {}],
    ['the cluster-wide cpu limit of 5', {}, { cpu: '5' }],
  ])('stops at %s', (limit, spec, limits) => {
    const objects = [fixed(3, spec)];
    const { staticPools } = preview(objects, { policy: { ...snapshotOf([]).policy, limits } });
    expect(staticPools).toEqual([
      { nodePool: 'fixed', replicas: 3, nodes: 2, reasons: [expect.stringContaining(limit)] },
    ]);
  });

  it('buys a huge count over several plans', () => {
    expect(decided([fixed(2 ** 40)]).claims).toHaveLength(500);
  });

  it('counts intents, and nodes that have lost their claims', () => {
    const { claims: intents } = decided([fixed(2)]);
    expect(decided([fixed(2)], { intents }).claims).toEqual([]);
    expect(decided([fixed(1), node('a', { labels: { 'karpenter.sh/nodepool': 'fixed' } })]).claims).toEqual([]);
  });

  it('sizes the replacement of a lost node for its pods, and buys it once', () => {
    const pods = { 'web-1': { cpu: '3', nodeSelector: { 'topology.kubernetes.io/zone': 'us-east-1b' } } };
    const objects = [fixed(1), pool(), deleted(member('a', 'xlarge', pods))];
    expect(preview(objects).launches).toMatchObject([
      { nodePool: 'fixed', instanceType: 'c6i.xlarge', zone: 'us-east-1b', pods: ['default/web-1'] },
    ]);
    expect(decided(objects, { intents: decided(objects).claims }).claims).toEqual([]);
  });

  it('does not fill the place of a node whose move may yet be rolled back', () => {
    const move = { id: 'm', reason: 'Expired', claims: ['a'], replacements: ['lost'], startedAtMs: NOW };
    const claimsAt = (stage) => decided([fixed(1), member('a', 'large')], { moves: [{ ...move, stage }] }).claims;
    expect([claimsAt('launching').length, claimsAt('draining').length]).toEqual([0, 1]);
  });
});

describe('consolidation', () => {
  it('leaves its nodes alone, and fills them from other pools', () => {
    const plan = preview([
      fixed(2),
      pool(),
      member('a', '2xlarge'),
      member('b', '2xlarge', { 'db-1': {} }),
      host('c', 'large', { 'web-1': {} }),
    ]);
    expect([going(plan), bought(plan)]).toEqual([['c'], []]);
    expect([whyKept(plan, 'a'), whyKept(plan, 'b')]).toEqual(Array(2).fill(expect.stringMatching(/is static/)));
  });

  it('is a cost of policy to the audit, and no fault', () => {
    const report = audit(
      snapshotOf([fixed(2), pool(), member('a', '2xlarge'), member('b', '2xlarge', { 'db-1': {} })]),
    );
    expect(report).toMatchObject({ disagreements: [], causes: [{ cause: 'policy', subject: 'fixed' }] });
    expect(report.costPerHour.reachable).toBe(report.costPerHour.now);
  });
});

describe('scaling down', () => {
  const nodes = [
    member('guarded', 'large', { 'job-1': { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } } }),
    member('barred', 'large', { 'db-1': {} }),
    pdb('db', 0),
    member('full', 'large', { 'web-1': {}, 'web-2': {} }),
    member('light', 'large', { 'web-3': {} }),
    member('unused', 'large'),
    member('young', 'large', {}, { seats: [] }),
  ];

  it('takes the least harmful nodes first, whatever the budget', () => {
    const plan = preview([fixed(0, { disruption: { budgets: [{ nodes: '0' }] } }), nodes]);
    expect(plan.disruptions.map(({ nodes: [name] }) => name)).toEqual([
      'young',
      'unused',
      'light',
      'full',
      'barred',
      'guarded',
    ]);
    expect(going(preview([fixed(4), nodes]))).toEqual(['unused', 'young']);
  });

  it('keeps to the choice of a planner that died or stalled', () => {
    expect(decided([fixed(5), nodes], { surplus: ['full'] }).surplus.map(({ claim }) => claim.metadata.name)).toEqual([
      'full',
    ]);
  });

  it('buys room for the pods that it displaces', () => {
    const plan = preview([fixed(0), pool(), member('a', 'large', { 'web-1': {} })]);
    expect(plan).toMatchObject({
      launches: [{ nodePool: 'general', pods: ['default/web-1'] }],
      costPerHour: { after: 0.085 },
    });
  });

  it('waits while disruption is paused', () => {
    expect(going(preview([fixed(0, { annotations: { 'dovetail/paused': 'true' } }), nodes]))).toEqual([]);
  });
});

describe('replacing', () => {
  const stale = [atRisk(member('a', 'large')), atRisk(member('b', 'large'))];

  it('launches first even for an empty node, as far as the limit reaches', () => {
    expect(bought(preview([fixed(2), stale]))).toEqual(['c6i.large', 'c6i.large']);
    const plan = preview([fixed(2, { limits: { nodes: 3 } }), stale]);
    expect([going(plan), bought(plan), plan.launches]).toEqual([['a'], ['c6i.large'], []]);
    expect(whyKept(plan, 'b')).toMatch(/nodes limit of 3/);
  });

  it('lets one node go first at the limit, however many are proposed', () => {
    const objects = [fixed(2, { limits: { nodes: 2 } }), stale];
    const snapshot = snapshotOf(objects);
    const { proposals } = searchMoves(snapshot, packPods(snapshot));
    expect(proposals).toMatchObject([{ claims: ['a'], replacements: [] }]);
    const { admitted, refused } = decided(objects, {}, [...proposals, { ...proposals[0], claims: ['b'] }]);
    expect([admitted.length, refused[0]?.blocker]).toEqual([1, { kind: 'short-of-replicas', pool: 'fixed' }]);
  });

  it('brings an expired node its replacement first, sized for its pods and whatever the budget', () => {
    const spec = { template: { expireAfter: '1h' }, disruption: { budgets: [{ nodes: '0' }] } };
    const { disruptions, launches } = preview([fixed(1, spec), member('a', '4xlarge', { 'web-1': { cpu: '3' } })]);
    expect([disruptions, launches]).toMatchObject([
      [{ reason: 'Expired', replacements: [{ nodePool: 'fixed', instanceType: 'c6i.xlarge' }] }],
      [],
    ]);
  });

  it('repairs a node at once, or as soon as the limit allows', () => {
    const broken = member('a', 'large', { 'web-1': {} });
    broken[0].status.conditions = [{ type: 'Ready', status: 'Unknown', lastTransitionTime: minutesAgo(31) }];
    const [free, capped] = [{}, { limits: { nodes: 1 } }].map((spec) => preview([fixed(1, spec), broken]));
    expect([free.disruptions, launched(free)]).toMatchObject([[{ reason: 'Unhealthy' }], ['fixed c6i.large']]);
    expect([going(capped), launched(capped)]).toEqual([['a'], []]);
  });

  it('keeps a node at the limit whose pods have no other room', () => {
    const plan = preview([fixed(1, { limits: { nodes: 1 } }), atRisk(member('a', 'large', { 'web-1': {} }))]);
    expect(whyKept(plan, 'a')).toMatch(/web-1 would have nowhere to go/);
  });
});
