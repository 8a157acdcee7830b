import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../../sandbox/random.ts';
import { audit } from '../../../shared/audit/audit.ts';
import { builtInCatalog } from '../../../shared/catalog/built-in.ts';
import { priceTypes } from '../../../shared/catalog/prices.ts';
import { blockDeadlineMs } from '../../../shared/catalog/reservations/nodes.ts';
import { isEnding } from '../../../shared/catalog/reservations/offerings.ts';
import { admitProposals } from '../../../shared/disruption/admission.ts';
import { MoveSearch } from '../../../shared/disruption/move-search.ts';
import { searchMoves } from '../../../shared/disruption/search.ts';
import { describeBlocker } from '../../../shared/messages/blockers.ts';
import { describeRefusals } from '../../../shared/messages/refusals.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { newClaim, plannedClaimOf } from '../../../shared/simulation/new-claim.ts';
import { simulate } from '../../../shared/simulation/simulate.ts';
import { cache, minutesAgo, NOW, node, nodeClass, nodePool, oneOf, ourNode, pod, snapshotOf } from '../../builders.ts';

const AWS = 'karpenter.k8s.aws/';
const ZONE = 'topology.kubernetes.io/zone';
const PARTITION = `${AWS}placement-group-partition`;
const TYPES = oneOf('node.kubernetes.io/instance-type', 'm6i.large', 'c6i.large', 'm6i.xlarge', 'm6i.2xlarge');
const LARGE = oneOf('node.kubernetes.io/instance-type', 'm6i.large');
const capacityTypes = (...names) => oneOf('karpenter.sh/capacity-type', ...names);
const pool = (options) => nodePool({ requirements: [TYPES, capacityTypes('reserved', 'on-demand')], ...options });
const pods = (count, spec) => Array.from({ length: count }, (_, at) => pod(`web-${at}`, { cpu: '1500m', ...spec }));
const firsts = ({ launches }) => launches.map(({ offerings }) => offerings[0]);
const tally = (values) =>
  Object.fromEntries([...new Set(values)].map((key) => [key, values.filter((each) => each === key).length]));
const places = (packing) => tally(firsts(packing).map((each) => each.reservationId ?? each.capacityType));
const zonesOf = ({ launches }) =>
  tally(
    launches.flatMap(({ offerings, fallback }) => [...new Set([...offerings, ...fallback].map(({ zone }) => zone))]),
  );
const pack = (...objects) => packPods(snapshotOf(objects));

function classWith({ reservations = [], group, name }) {
  const spec = {
    capacityReservationSelectorTerms: [{ tags: { team: 'shop' } }],
    ...(group && { placementGroupSelector: { name: 'rack' } }),
  };
  const object = nodeClass(spec, name);
  const record = {
    version: 1,
    reservations: Object.fromEntries(reservations.map(({ id = 'cr-1', count }) => [id, count])),
    placementGroup: group && { id: 'pg-1', name: 'rack', ...group },
  };
  const usual = {
    id: 'cr-1',
    ownerID: '1',
    instanceType: 'm6i.large',
    availabilityZone: 'us-east-1b',
    instanceMatchCriteria: 'open',
  };
  return {
    ...object,
    status: {
      conditions: [{ type: 'CapacityCounted', status: 'True', message: JSON.stringify(record) }],
      capacityReservations: reservations.map(({ count: _, ...rest }) => ({ ...usual, ...rest })),
    },
  };
}

const reserving = (count, rest) => classWith({ reservations: [{ count, ...rest }] });
const reservedNode = (name) =>
  ourNode(name, { capacityType: 'reserved', labels: { [`${AWS}capacity-reservation-id`]: 'cr-1' } });

describe('a capacity reservation', () => {
  it('is used even for a GPU that no pod asks for, since it is paid for', () => {
    const any = nodePool({ requirements: [capacityTypes('reserved', 'on-demand')] });
    expect(places(pack(reserving(1, { instanceType: 'g4dn.xlarge' }), any, pods(1)))).toEqual({ 'cr-1': 1 });
  });

  it('is filled first, and only the rest is bought, as cheaply as without it', () => {
    const packing = pack(reserving(2, { instanceType: 'm6i.2xlarge' }), pool(), pods(11));
    expect(places(packing)).toEqual({ 'cr-1': 2, 'on-demand': 1 });
    expect(firsts(packing).find(({ reservationId }) => !reservationId).instanceType).toBe('c6i.large');
    for (const { offerings, fallback } of packing.launches.filter(({ offerings }) => offerings[0].reservationId))
      expect([offerings.length, fallback]).toEqual([1, []]);
  });

  it('comes before Spot, and needs no alternatives for minValues', () => {
    const requirements = [{ ...TYPES, minValues: 3 }];
    expect(places(pack(reserving(1), pool({ requirements }), pods(2)))).toEqual({ 'cr-1': 1, spot: 1 });
  });

  it('can be a Capacity Block of a type that has no Spot or On-Demand price', () => {
    const { offerings: _, ...type } = builtInCatalog().instanceTypes.find(({ name }) => name === 'm6i.large');
    const hardware = [{ type: { ...type, isSoldInBlocks: true }, zones: ['us-east-1b'], capacityTypes: [] }];
    const catalog = { ...builtInCatalog(), instanceTypes: priceTypes(hardware, {}) };
    const objects = [reserving(1, { reservationType: 'capacity-block' }), pool(), pods(2)];
    expect(places(packPods(snapshotOf(objects, { catalog })))).toEqual({ 'cr-1': 1 });
  });

  it('counts against the pool’s limits', () => {
    const packing = pack(reserving(5), pool({ limits: { cpu: '4' } }), pods(3));
    expect([places(packing), packing.unschedulable.length]).toEqual([{ 'cr-1': 2 }, 1]);
  });

  it.each([
    [{ count: 0 }, /cr-1 is full/],
    [{ count: undefined }, /cr-1 has not been counted/],
    [{ count: 1, state: 'expiring' }, /cr-1 is ending/],
    [{ count: 1, reservationType: 'capacity-block', endTime: minutesAgo(-39) }, /cr-1 is ending/],
  ])('gives no node with %j, and says why', ({ count, ...rest }, reason) => {
    const { launches, unschedulable } = pack(
      reserving(count, rest),
      pool({ requirements: [capacityTypes('reserved')] }),
      pods(1),
    );
    expect([launches, describeRefusals(unschedulable[0].refusals)]).toEqual([[], [expect.stringMatching(reason)]]);
  });

  it('is never oversubscribed by pools, classes or plans that share it, and is left with no room that a pod fits', () => {
    const random = seededRandom(1, 'reservations');
    const upTo = (most) => Math.floor(random() * (most + 1));
    for (let round = 0; round < 12; round++) {
      const reservations = ['m6i.large', 'm6i.xlarge'].map((instanceType, at) => ({
        id: `cr-${at}`,
        instanceType,
        count: upTo(4),
      }));
      const template = { nodeClassRef: { group: 'karpenter.k8s.aws', kind: 'EC2NodeClass', name: 'other' } };
      const base = [
        classWith({ reservations }),
        classWith({ reservations, name: 'other' }),
        pool(),
        pool({ name: 'second', template, weight: 1 + upTo(1) }),
      ];
      const all = Array.from({ length: 2 + upTo(20) }, (_, at) =>
        pod(`app${at}-0`, {
          cpu: `${900 + upTo(800)}m`,
          nodeSelector: { 'karpenter.sh/nodepool': upTo(1) ? 'general' : 'second' },
        }),
      );
      const early = snapshotOf([base, all.slice(0, all.length / 2)]);
      const { launches } = packPods(early);
      const claims = launches.map((launch, at) =>
        newClaim(
          `claim-${at}`,
          early.pools.find(({ name }) => name === launch.poolName),
          plannedClaimOf(launch, cache),
        ),
      );
      const late = simulate(snapshotOf([base, all]), { claims }).packing;
      const used = places({ launches: [...launches, ...late.launches] });
      expect(late.unschedulable).toEqual([]);
      for (const { id, count } of reservations) {
        expect(used[id] ?? 0).toBeLessThanOrEqual(count);
        if (used['on-demand']) expect(used[id] ?? 0).toBe(count);
      }
    }
  });

  it('draws consolidation in as far as it has room, even from proposals that did not know of each other', () => {
    const busy = (name) => [ourNode(name, { type: 'm6i.large' }), pod(`${name}-0`, { cpu: '1500m', nodeName: name })];
    const objects = (...names) => [
      reserving(1),
      pool({
        requirements: [LARGE, capacityTypes('reserved', 'on-demand')],
        disruption: { budgets: [{ nodes: '100%' }] },
      }),
      names.map((name) => busy(name)),
    ];
    const proposalsFor = (snapshot) => searchMoves(snapshot, packPods(snapshot)).proposals;
    const [one, other] = ['a', 'b'].flatMap((name) => proposalsFor(snapshotOf(objects(name))));
    expect(one.replacements).toMatchObject([{ offerings: [{ reservationId: 'cr-1' }] }]);
    expect(one.savingsPerHour).toBeCloseTo(0.096);
    let serial = 0;
    const both = snapshotOf(objects('a', 'b'));
    const { admitted, refused } = admitProposals(
      new MoveSearch(both, packPods(both)),
      [one, other],
      () => `new-${serial++}`,
    );
    expect([admitted.length, refused[0].blocker.kind]).toEqual([1, 'reservation-or-group-full']);
  });

  it('keeps its pods, takes a paid node’s, and raises no alarm in the audit', () => {
    const small = (name) => pod(`${name}-0`, { nodeName: name });
    const fleet = [
      reserving(2, { instanceType: 'm6i.xlarge' }),
      pool(),
      ['a', 'b'].map((name) => [reservedNode(name), small(name)]),
    ];
    expect(audit(snapshotOf(fleet))).toMatchObject({ disagreements: [], excessPercent: 0, overLowerBoundPercent: 0 });
    const snapshot = snapshotOf([fleet, ourNode('paid'), small('paid')]);
    const { proposals, kept } = searchMoves(snapshot, packPods(snapshot));
    expect(proposals).toMatchObject([{ claims: ['paid'], replacements: [] }]);
    expect(kept.map(({ blockers }) => blockers.map(describeBlocker).join())).toEqual([
      expect.stringMatching(/paid for/),
      expect.stringMatching(/paid for/),
    ]);
  });

  it('is a saving in the audit only as far as it has places that no node or claim holds', () => {
    const busy = (name) => [ourNode(name, { type: 'm6i.large' }), pod(`${name}-0`, { cpu: '1500m', nodeName: name })];
    const fleet = [pool({ requirements: [LARGE, capacityTypes('reserved', 'on-demand')] }), busy('a'), busy('b')];
    const freshCost = (...more) => audit(snapshotOf([fleet, more])).costPerHour.freshPlan;
    const [cordoned, claim] = reservedNode('cordoned');
    expect(freshCost(reserving(1))).toBe(0.096);
    expect(freshCost(reserving(1), cordoned, claim)).toBe(0.192);
    expect(freshCost(reserving(1), claim)).toBe(0.192);
  });

  it('is no saving in the audit when it is a managed node group’s Capacity Block', () => {
    const labels = { 'eks.amazonaws.com/capacityType': 'CAPACITY_BLOCK', [TYPES.key]: 'm6i.xlarge' };
    const report = audit(snapshotOf([node('prepaid', { labels }), pod('web-0', { nodeName: 'prepaid' })]));
    expect(report.excessDollarsPerMonth).toBe(0);
  });

  const onlyReserved = (template) => pool({ requirements: [capacityTypes('reserved')], template });
  const reasonsToStay = (...objects) => {
    const snapshot = snapshotOf([objects, pod('web-0', { nodeName: 'a' })]);
    return searchMoves(snapshot, packPods(snapshot)).kept.flatMap(({ blockers }) => blockers.map(describeBlocker));
  };

  it('that is full blocks a drifted node, which says so', () => {
    const drifted = pool({ requirements: [capacityTypes('reserved'), oneOf(ZONE, 'us-east-1b')] });
    expect(reasonsToStay(reserving(1), drifted, reservedNode('a'))).toEqual([
      expect.stringMatching(/drifted.*cr-1 is full.*enlarge it/),
    ]);
  });

  it('that has ended does not let an expired node go with nothing to replace it', () => {
    expect(reasonsToStay(classWith({}), onlyReserved({ expireAfter: '1h' }), ourNode('a'))).toEqual([
      expect.stringMatching(/expired.*nowhere to go/),
    ]);
  });

  it.each([
    ['p5e.48xlarge', 30],
    ['p6-b200.48xlarge', 30],
    ['p6e-gb200.36xlarge', 60],
    ['trn2u.48xlarge', 60],
  ])('that is a block of %s is left ten minutes before EC2 empties it, %i before its end', (type, minutes) => {
    const [, claim] = ourNode('a', { type });
    const noticeAt = (left) => blockDeadlineMs(claim, NOW + left * 60_000, NOW);
    expect(noticeAt(minutes + 11)).toBeUndefined();
    expect(noticeAt(minutes + 10)).toBe(NOW + 10 * 60_000);
    const block = { id: 'cr-1', instanceType: type, reservationType: 'capacity-block' };
    const endsIn = (left) => isEnding({ ...block, endTime: minutesAgo(-left) }, NOW);
    expect([endsIn(minutes + 11), endsIn(minutes + 10)]).toEqual([false, true]);
  });
});

describe('a placement group', () => {
  const anyMarket = pool({ requirements: [LARGE] });

  it('gets no node while the class is Ready by a status that does not name the group, as Karpenter leaves it', () => {
    const launchesOf = (conditions) => {
      const object = classWith({ group: { strategy: 'spread' } });
      object.status.conditions = [{ type: 'Ready', status: 'True' }, ...conditions(object.status)];
      return firsts(packPods(snapshotOf([object, anyMarket, pods(1)], { ownsEveryClaim: false })));
    };
    expect(launchesOf(({ conditions }) => conditions)).toMatchObject([{ placementGroupId: 'pg-1' }]);
    expect(launchesOf(() => [])).toEqual([]);
  });

  it('that spreads takes seven to a zone, less those of others', () => {
    const packing = pack(
      classWith({ group: { strategy: 'spread', otherInstances: { 'us-east-1a': 5 } } }),
      anyMarket,
      pods(18),
    );
    expect(zonesOf(packing)).toEqual({ 'us-east-1a': 2, 'us-east-1b': 7, 'us-east-1c': 7 });
    expect(packing.unschedulable.map(({ refusals }) => describeRefusals(refusals)[0])).toEqual(
      Array(2).fill(expect.stringMatching(/"rack" is full/)),
    );
  });

  it.each([
    ['its other instances', { otherInstances: { 'us-east-1c': 1 } }, [], 'us-east-1c'],
    ['a reservation', {}, [{ count: 1 }], 'us-east-1b'],
  ])('that clusters stays in the zone of %s', (_, group, reservations, zone) => {
    const nodeClass = classWith({ group: { strategy: 'cluster', ...group }, reservations });
    expect(zonesOf(pack(nodeClass, anyMarket, pods(4)))).toEqual({ [zone]: 4 });
  });

  it('that clusters gets one zone from its first plan, and no burstable type', () => {
    const pinned = ['a', 'c'].map((zone) => pod(`${zone}-0`, { nodeSelector: { [ZONE]: `us-east-1${zone}` } }));
    const requirements = [oneOf(`${AWS}instance-family`, 't3', 'm6i')];
    const packing = pack(classWith({ group: { strategy: 'cluster' } }), pool({ requirements }), pods(3), pinned);
    expect(Object.keys(zonesOf(packing))).toHaveLength(1);
    expect(
      packing.launches
        .flatMap(({ offerings }) => offerings)
        .filter(({ instanceType }) => instanceType.startsWith('t3')),
    ).toEqual([]);
    expect(packing.unschedulable.map(({ refusals }) => describeRefusals(refusals)[0])).toEqual([
      expect.stringMatching(/lies in one zone/),
    ]);
  });

  it.each([
    ['nodes', 6, {}],
    [
      'small pods that ask for it',
      3,
      {
        cpu: '100m',
        topologySpreadConstraints: [
          {
            maxSkew: 1,
            topologyKey: PARTITION,
            whenUnsatisfiable: 'DoNotSchedule',
            labelSelector: { matchLabels: { app: 'web' } },
          },
        ],
      },
    ],
  ])('of partitions gets %s evenly', (_, count, spec) => {
    const { launches } = pack(
      classWith({ group: { strategy: 'partition', partitionCount: 3 } }),
      anyMarket,
      pods(count, spec),
    );
    const partitions = launches.flatMap(({ offerings, fallback }) => [
      ...new Set([...offerings, ...fallback].map(({ partition }) => partition)),
    ]);
    expect(tally(partitions)).toEqual({ 1: count / 3, 2: count / 3, 3: count / 3 });
  });
});
