import { describe, expect, it } from 'vitest';
import { disagreementsWith } from '../../../shared/audit/compare.ts';
import { priceList } from '../../../shared/audit/prices.ts';
import { recount } from '../../../shared/audit/recount.ts';
import { builtInCatalog } from '../../../shared/catalog/built-in.ts';
import { prioritiesOf } from '../../../shared/launch/priorities.ts';
import { initializationObstacle } from '../../../shared/lifecycle/initialization.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { previewPlan } from '../../../shared/preview/plan.ts';
import { newClaim, plannedClaimOf } from '../../../shared/simulation/new-claim.ts';
import { simulate } from '../../../shared/simulation/simulate.ts';
import { overlayStatus } from '../../../shared/snapshot/overlays/status.ts';
import { checkNodeOverlay } from '../../../shared/validation/node-overlay.ts';
import { cache, node, nodePool, oneOf, ourNode, pod, snapshotOf } from '../../builders.ts';
import { bought, host } from '../disruption/previews.ts';
import { family, overlay } from './overlay-builders.ts';

const ZONE = 'topology.kubernetes.io/zone';
const CAPACITY_TYPE = 'karpenter.sh/capacity-type';
const FUSE = 'example.com/fuse';
const MIB = 2 ** 20;
const catalog = {
  ...builtInCatalog(),
  instanceTypes: builtInCatalog().instanceTypes.filter(({ name }) => /^[cmr]6i\.\d?x?large/.test(name)),
};
const view = (...objects) => snapshotOf(objects, { catalog });
const typeIn = ({ pools }, name, pool = 'general') =>
  pools.find((each) => each.name === pool).types.find((type) => type.name === name);
/** c6i.large lists at $0.085, m6i.large at $0.096 and r6i.large at $0.126. */
const priceIn = (snapshot, name = 'm6i.large', pool = undefined) =>
  typeIn(snapshot, name, pool).offerings[0].pricePerHour;
const statusOf = (snapshot, name) =>
  overlayStatus(
    snapshot,
    snapshot.objects.nodeOverlays.find(({ metadata }) => metadata.name === name),
  ).conditions;

describe('prices', () => {
  it.each([
    [{ price: '0.5' }, 0.5],
    [{ priceAdjustment: '-25%' }, 0.072],
    [{ priceAdjustment: '+150%' }, 0.24],
    [{ priceAdjustment: '+.004' }, 0.1],
    [{ priceAdjustment: '-0.006' }, 0.09],
    [{ priceAdjustment: '-100%' }, 0.000096],
    [{ priceAdjustment: '-7' }, 0.000096],
    [{ price: '0' }, 0.000096],
  ])('%o makes an offering, a running node and its second count cost %d', (spec, price) => {
    const snapshot = view(nodePool(), overlay('o', [family('m6i')], spec), ourNode('a', { type: 'm6i.large' }));
    expect([priceIn(snapshot), snapshot.machines[0].pricePerHour]).toEqual([price, price]);
    const counted = recount(snapshot, priceList(snapshot));
    expect(counted.machines[0].pricePerHour).toBeCloseTo(price, 9);
    expect(disagreementsWith(snapshot, counted)).toEqual([]);
    expect(priceIn(snapshot, 'c6i.large')).toBe(0.085);
  });

  it('are the heaviest overlay’s alone, offering by offering', () => {
    const zonal = overlay('a', [oneOf('failure-domain.beta.kubernetes.io/zone', 'us-east-1b')], {
      weight: 2,
      price: '1',
    });
    const { offerings } = typeIn(view(nodePool(), overlay('z', [], { priceAdjustment: '-50%' }), zonal), 'm6i.large');
    expect(offerings.map(({ pricePerHour }) => pricePerHour)).toEqual([0.048, 1, 0.048]);
  });

  it('follow a pool’s name and template labels, but not a label that a node got later', () => {
    const snapshot = view(
      [nodePool(), nodePool({ name: 'licensed', labels: { licence: 'yes' } }), nodePool({ name: 'named' })],
      overlay('fee', [oneOf('licence', 'yes')], { priceAdjustment: '+1' }),
      overlay('named', [oneOf('karpenter.sh/nodepool', 'named')], { price: '2' }),
      ourNode('a', { type: 'm6i.large', labels: { licence: 'yes' } }),
      ourNode('b', { type: 'm6i.large', pool: 'licensed' }),
    );
    expect(['general', 'licensed', 'named'].map((pool) => priceIn(snapshot, 'm6i.large', pool))).toEqual([
      0.096, 1.096, 2,
    ]);
    expect(snapshot.machines.map(({ pricePerHour }) => pricePerHour)).toEqual([0.096, 1.096]);
  });

  it('reach the nodes of a node group, as a Savings Plan does', () => {
    const labels = { 'node.kubernetes.io/instance-type': 'm6i.large', 'eks.amazonaws.com/capacityType': 'ON_DEMAND' };
    const plan = overlay('plan', [family('m6i'), oneOf(CAPACITY_TYPE, 'on-demand')], { priceAdjustment: '-50%' });
    expect(view(plan, node('a', { labels })).machines[0].pricePerHour).toBe(0.048);
  });

  it('decide what is bought, and the smallest of what is free', () => {
    const launched = (spec) =>
      previewPlan(view(nodePool(), pod('web-1'), overlay('o', [family('r6i')], spec))).launches;
    expect(launched({ priceAdjustment: '-30%' })).toMatchObject([{ instanceType: 'c6i.large' }]);
    expect(launched({ priceAdjustment: '-40%' })).toMatchObject([{ instanceType: 'r6i.large', pricePerHour: 0.0756 }]);
    expect(launched({ price: '0' })).toMatchObject([{ instanceType: 'r6i.large' }]);
  });

  it('have a node replaced by what they made cheaper, and not by its own twin', () => {
    const boughtUnder = (requirements, priceAdjustment) =>
      bought(
        previewPlan(
          view(
            nodePool(),
            host('a', 'large', { 'web-0': {}, 'web-1': {} }),
            overlay('o', requirements, { priceAdjustment }),
          ),
        ),
      );
    expect(boughtUnder([family('m6i')], '-50%')).toEqual(['m6i.large']);
    expect(boughtUnder([family('c6i')], '+50%')).toEqual(['m6i.large']);
    expect(boughtUnder([], '-50%')).toEqual([]);
  });

  it('are given to EC2 as priorities, unless all changed alike', () => {
    const offered = (requirements) =>
      packPods(view(nodePool(), pod('web-1'), overlay('o', requirements, { priceAdjustment: '-15%' }))).launches[0]
        .offerings;
    const priorityOf = prioritiesOf(offered([family('m6i')]));
    const ranks = ['m6i.large', 'c6i.large'].map((instanceType) => priorityOf({ instanceType, zone: 'us-east-1c' }));
    expect(ranks).toEqual([0, 1]);
    expect(prioritiesOf(offered([]))).toBeUndefined();
  });

  it('keep the identity of a pool’s types until an overlay changes', () => {
    const typesUnder = (price) => view(nodePool(), overlay('o', [], { price })).pools[0].types;
    expect(typesUnder('1')).toBe(typesUnder('1'));
    expect(typesUnder('1')).not.toBe(typesUnder('2'));
    const elsewhere = overlay('o', [oneOf('karpenter.sh/nodepool', 'other')], { price: '1' });
    expect(view(nodePool(), elsewhere).pools[0].types).toBe(view(nodePool()).pools[0].types);
  });
});

describe('capacity', () => {
  const fuses = overlay('fuses', [family('m6i')], { capacity: { [FUSE]: 2 } });
  const wanting = (count, each = 1) =>
    Array.from({ length: count }, (_, at) => pod(`web-${at}`, { cpu: '100m', requests: { [FUSE]: each } }));
  const claimFor = (snapshot) =>
    newClaim('new', snapshot.pools[0], plannedClaimOf(packPods(snapshot).launches[0], cache));

  it('merges by resource, and takes huge pages out of memory', () => {
    const heavy = overlay('heavy', [], { weight: 5, capacity: { [FUSE]: 7 } });
    const light = overlay('light', [], { capacity: { [FUSE]: 1, 'hugepages-2Mi': '512Mi' } });
    const { memory } = typeIn(view(nodePool()), 'm6i.large').allocatable;
    expect(typeIn(view(nodePool(), light, heavy), 'm6i.large').allocatable).toMatchObject({
      [FUSE]: 7,
      'hugepages-2Mi': 512 * MIB,
      memory: memory - 512 * MIB,
    });
  });

  it('gets nodes for pods that no type suited', () => {
    expect(previewPlan(view(nodePool(), wanting(3))).unschedulable).toHaveLength(3);
    const { launches } = previewPlan(view(nodePool(), fuses, wanting(3)));
    expect(launches.map(({ instanceType }) => instanceType)).toEqual(['m6i.large', 'm6i.large']);
  });

  it('is counted on while a node boots, against limits too, and never on one that runs without it', () => {
    const claim = claimFor(view(nodePool(), fuses, wanting(1)));
    const booting = simulate(view(nodePool(), fuses, wanting(2)), { claims: [claim] }).snapshot;
    expect(packPods(booting).launches).toEqual([]);
    expect(view(nodePool(), fuses, claim).pools[0].usage[FUSE]).toBe(2);
    expect(packPods(view(nodePool(), fuses, wanting(1), ourNode('a'))).launches).toHaveLength(1);
  });

  it.each([
    ['none', wanting(2), 0, /offers no example.com\/fuse/],
    ['enough for one of two pods', wanting(2), 1, undefined],
    ['too little for its one pod', wanting(1, 2), 1, /offers 1 of example.com\/fuse, too little .* NodeOverlay/],
  ])('keeps waiting for a node that reports %s, or not', (_, pods, offered, message) => {
    const claim = claimFor(view(nodePool(), fuses, pods));
    const obstacle = initializationObstacle(claim, node('new', { allocatable: { [FUSE]: String(offered) } }));
    expect(obstacle?.message).toEqual(message && expect.stringMatching(message));
  });

  it.each([
    ['too little for its one buffer pod', 0, 1, 2, 1, true],
    ['enough for each of a pod and three buffer pods', 1, 3, 4, 1, false],
  ])(
    'keeps waiting for a node of headroom that reports %s, or not',
    (_, pods, bufferPods, asked, offered, isWaiting) => {
      const snapshot = view(nodePool(), fuses, wanting(1));
      const claim = newClaim('new', snapshot.pools[0], {
        ...plannedClaimOf(packPods(snapshot).launches[0], cache),
        requests: { [FUSE]: asked },
        seats: [{ shape: 'pod', pods: Array(pods).fill('default/web-0') }],
        headroom: { buffer: bufferPods },
      });
      const obstacle = initializationObstacle(claim, node('new', { allocatable: { [FUSE]: String(offered) } }));
      expect(obstacle !== undefined).toBe(isWaiting);
    },
  );

  it.each([
    ['nvidia.com/gpu', 4],
    ['vpc.amazonaws.com/efa', 1],
    ['vpc.amazonaws.com/pod-eni', 9],
  ])('never waits for a node that has all the %s that it was bought for', (name, amount) => {
    const seats = [{ shape: 'pod', pods: ['default/web-0'] }];
    const [joined, claim] = ourNode('new', { seats, allocatable: { [name]: String(amount) } });
    claim.spec.resources = { requests: { [name]: String(amount) } };
    expect(initializationObstacle(claim, joined)).toBeUndefined();
  });
});

describe('conflicts', () => {
  it('leave the later name in force, and the other out of force everywhere', () => {
    const wide = overlay('a', [], { price: '1', capacity: { [FUSE]: 1 } });
    const narrow = overlay('b', [family('m6i')], { price: '2' });
    for (const snapshot of [view(nodePool(), wide, narrow), view(nodePool(), narrow, wide)]) {
      expect([priceIn(snapshot), priceIn(snapshot, 'c6i.large')]).toEqual([2, 0.085]);
      expect(typeIn(snapshot, 'c6i.large').capacity[FUSE]).toBeUndefined();
      expect(statusOf(snapshot, 'a')).toMatchObject([
        { type: 'ValidationSucceeded', status: 'False', reason: 'Conflict', message: expect.stringContaining('"b"') },
        { type: 'Ready', status: 'False' },
      ]);
      expect(statusOf(snapshot, 'b')).toMatchObject([{ status: 'True' }, { status: 'True' }]);
    }
  });

  it.each([
    ['other weights', [[], { price: '1', weight: 1 }], [[], { price: '2' }], 'True'],
    [
      'other zones',
      [[oneOf(ZONE, 'us-east-1a')], { price: '1' }],
      [[oneOf(ZONE, 'us-east-1b')], { price: '2' }],
      'True',
    ],
    ['a price and a resource', [[], { price: '1' }], [[], { capacity: { [FUSE]: 1 } }], 'True'],
    ['other resources', [[], { capacity: { 'a.io/b': 1 } }], [[], { capacity: { [FUSE]: 1 } }], 'True'],
    ['one resource', [[], { capacity: { [FUSE]: 1 } }], [[family('r6i')], { capacity: { [FUSE]: 1 } }], 'False'],
  ])('%s', (_, a, b, status) => {
    expect(statusOf(view(nodePool(), overlay('a', ...a), overlay('b', ...b)), 'a')[1].status).toBe(status);
  });
});

describe('validation', () => {
  it.each([
    [[], { price: '1', priceAdjustment: '+1' }, 'spec'],
    [[], { priceAdjustment: '10%' }, 'spec.priceAdjustment'],
    [[], { priceAdjustment: '-101%' }, 'spec.priceAdjustment'],
    [[], { price: 0.5 }, 'spec.price'],
    [[], { price: '1000001' }, 'spec.price'],
    [[], { capacity: { cpu: 1 } }, 'spec.capacity'],
    [[], { capacity: { [FUSE]: 'lots' } }, `spec.capacity.${FUSE}`],
    [[], { capacity: { 'vpc.amazonaws.com/efa': 1 } }, 'spec.capacity.vpc.amazonaws.com/efa'],
    [[{ key: 'team', operator: 'NotIn' }], { price: '1' }, 'spec.requirements[0]'],
    [[oneOf('karpenter.k8s.aws/instance-famly', 'm6i')], { price: '1' }, 'spec.requirements[0].key'],
    [undefined, { price: '1' }, 'spec.requirements'],
  ])('%j with %j is an error at %s, and changes nothing', (requirements, spec, field) => {
    const bad = overlay('bad', requirements, spec);
    expect(checkNodeOverlay(bad)).toMatchObject([{ severity: 'error', field }]);
    const snapshot = view(nodePool(), bad);
    expect(snapshot.pools[0].types).toBe(view(nodePool()).pools[0].types);
    expect(statusOf(snapshot, 'bad')[0]).toMatchObject({ status: 'False', reason: 'RuntimeValidation' });
  });

  it.each(['m6', 'r6i'])('says of an overlay for %s that it matches nothing that the pool allows', (name) => {
    const pool = nodePool({ requirements: [family('m6i')] });
    const [, ready] = statusOf(view(pool, overlay('o', [family(name)], { price: '1' })), 'o');
    expect(ready).toMatchObject({ status: 'True', message: expect.stringContaining('match no instance type') });
  });
});
