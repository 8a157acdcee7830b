import { describe, expect, it } from 'vitest';
import { describeRefusals } from '../../../shared/messages/refusals.ts';
import { DEFAULT_POLICY } from '../../../shared/model/policy.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { daemonSet, nodePool, oneOf, pod, snapshotOf } from '../../builders.ts';
import { awayFrom, HOST, replicas, spread, term, ZONE } from '../scheduling/builders.ts';
import { CAPACITY_TYPE, costOf, names, plan, refused, TYPE, typesBought, zonesOf } from './plans.ts';

const FAMILY = 'karpenter.k8s.aws/instance-family';
const broad = (capacityTypes, extra = [], spec = {}) =>
  nodePool({
    requirements: [
      oneOf(CAPACITY_TYPE, ...capacityTypes),
      oneOf('karpenter.k8s.aws/instance-category', 'c', 'm', 'r'),
      ...extra,
    ],
    ...spec,
  });
const BOTH = ['spot', 'on-demand'];
const typesOf = (offerings) => new Set(offerings.map(({ instanceType }) => instanceType));
const pack = (objects, policy = {}) =>
  packPods(snapshotOf(objects, { policy: { ...DEFAULT_POLICY, ...policy } }), { effort: 0.1 });
const sized = new Map(snapshotOf([broad(BOTH)]).pools[0].types.map((type) => [type.name, type]));

describe('a Spot launch', () => {
  const mix = [replicas('web', 60, { cpu: '1500m', memory: '3Gi' }), replicas('db', 9, { cpu: '4', memory: '30Gi' })];

  it.each([
    ['a tiny pod', [pod('web', { cpu: '50m' })]],
    ['a large pod', [pod('web', { cpu: '20', memory: '100Gi' })]],
    ['a mix', mix],
    ['a spread', replicas('web', 30, { cpu: '2', memory: '4Gi', ...spread(ZONE, 'web') })],
  ])('for %s offers 15 to 60 types near the planned price, and all have room', (_, pods) => {
    const { launches, unschedulable } = pack([broad(BOTH), daemonSet('agent'), pods]);
    expect(unschedulable).toEqual([]);
    for (const { offerings, fallback, requests, limitUsage } of launches) {
      const planned = offerings[0].pricePerHour;
      expect(typesOf(offerings).size).toBeGreaterThanOrEqual(15);
      expect(typesOf(offerings).size).toBeLessThanOrEqual(60);
      expect(Math.max(...offerings.map((each) => each.pricePerHour))).toBeLessThanOrEqual(
        Math.max(2 * planned, planned + 0.04),
      );
      expect(new Set(offerings.map((each) => each.capacityType))).toEqual(new Set(['spot']));
      expect(new Set(fallback.map((each) => each.capacityType))).toEqual(new Set(['on-demand']));
      const types = [...typesOf([...offerings, ...fallback])].map((name) => sized.get(name));
      for (const name in requests)
        expect(Math.min(...types.map((type) => type.allocatable[name]))).toBeGreaterThanOrEqual(requests[name]);
      expect(limitUsage.cpu).toBe(Math.max(...types.map((type) => type.capacity.cpu)));
    }
  });

  it.each([
    ['the pool', broad(['spot']), {}],
    ['a pod', broad(BOTH), { nodeSelector: { [CAPACITY_TYPE]: 'spot' } }],
  ])('has no fallback when %s allows only Spot', (_, pool, spec) => {
    expect(pack([pool, pod('web', spec)]).launches[0].fallback).toEqual([]);
  });

  it('keeps to the capacity type and zone that a spread needs', () => {
    const { launches } = pack([broad(BOTH), replicas('web', 2, spread(CAPACITY_TYPE, 'web'))]);
    expect(launches.map(({ offerings, fallback }) => [offerings[0].capacityType, fallback]).sort()).toEqual([
      ['on-demand', []],
      ['spot', []],
    ]);
    expect(
      pack([broad(BOTH), replicas('web', 3, spread(ZONE, 'web'))])
        .launches.map(zonesOf)
        .sort(),
    ).toEqual([...'abc']);
  });

  it('passes over a slightly cheaper type that is often reclaimed', () => {
    const snapshot = snapshotOf([broad(['spot'], [oneOf(TYPE, 'm6i.large', 'm6a.large')]), pod('web')]);
    const firstAt = (interruptionRate) => {
      const types = snapshot.pools[0].types.map((type) => ({
        ...type,
        interruptionRate: type.name === 'm6a.large' ? interruptionRate : 0,
        offerings: type.offerings.map((each) => ({ ...each, pricePerHour: type.name === 'm6a.large' ? 0.95 : 1 })),
      }));
      return typesBought(packPods({ ...snapshot, pools: [{ ...snapshot.pools[0], types }] }));
    };
    expect([firstAt(0), firstAt(0.2)]).toEqual([['m6a.large'], ['m6i.large']]);
  });

  it('is trimmed to the limit rather than refused', () => {
    const pods = replicas('web', 3, { cpu: '1500m', ...awayFrom(term(HOST, 'web')) });
    const { launches } = pack([broad(BOTH, [], { limits: { cpu: '6' } }), pods]);
    expect(launches.map(({ limitUsage }) => limitUsage.cpu)).toEqual([2000, 2000, 2000]);
    for (const { offerings, fallback } of launches)
      for (const name of typesOf([...offerings, ...fallback]))
        expect(sized.get(name).capacity.cpu).toBeLessThanOrEqual(2000);
  });
});

describe('an On-Demand launch', () => {
  it('offers a few types within 15% of the cheapest, in every zone', () => {
    const [launch] = pack([broad(['on-demand']), pod('web', { cpu: '3' })]).launches;
    const prices = launch.offerings.map(({ pricePerHour }) => pricePerHour);
    expect(typesOf(launch.offerings).size).toBeGreaterThan(1);
    expect(Math.min(...prices)).toBe(prices[0]);
    expect(Math.max(...prices)).toBeLessThanOrEqual(prices[0] * 1.15);
    expect([zonesOf(launch), launch.fallback]).toEqual(['abc', []]);
  });

  it('takes the zones in turn', () => {
    const { launches } = plan([replicas('web', 6, { cpu: '8' })]);
    expect(launches.map(({ offerings }) => offerings[0].zone.at(-1)).sort()).toEqual([...'aabbcc']);
  });

  it('honours a deprecated label', () => {
    const web = pod('web', { nodeSelector: { 'beta.kubernetes.io/instance-type': 'r6i.xlarge' } });
    expect(typesOf(pack([nodePool(), web]).launches[0].offerings)).toEqual(new Set(['r6i.xlarge']));
  });
});

describe('minValues', () => {
  const families = (minValues) => broad(['on-demand'], [{ ...oneOf(FAMILY, 'c6i', 'm6i', 'r6i'), minValues }]);

  it('is met by every launch, whatever it adds to the price', () => {
    const packing = pack([families(3), replicas('db', 40, { cpu: '1', memory: '14Gi' })]);
    expect(refused(packing)).toEqual([]);
    for (const { offerings } of packing.launches)
      expect(new Set(offerings.map(({ instanceType }) => instanceType.split('.')[0])).size).toBe(3);
  });

  it('refuses a pod that too few suit, unless it is best-effort', () => {
    const objects = [families(2), pod('web', { nodeSelector: { [FAMILY]: 'm6i' } }), pod('api')];
    const strict = pack(objects);
    expect(describeRefusals(strict.unschedulable[0].refusals)[0]).toContain(`minValues asks for 2 values of ${FAMILY}`);
    expect(strict.launches.flatMap(({ pods }) => names(pods))).toEqual(['api']);
    expect(refused(pack(objects, { minValues: 'best-effort' }))).toEqual([]);
  });
});

describe('pods that the scheduler will place', () => {
  const pods = [
    replicas('compute', 60, { cpu: '3', memory: '5Gi' }),
    replicas('cache', 12, { cpu: '3', memory: '22Gi' }),
  ];

  it('get nodes of one type, since it would put the wrong pods on nodes cut to fit', () => {
    const pool = broad(['on-demand'], [oneOf(TYPE, 'c6i.4xlarge', 'm6i.4xlarge', 'r6i.4xlarge')]);
    const [bound, leftToScheduler] = [true, false].map((seatPods) => pack([pool, pods], { seatPods }));
    expect(new Set(typesBought(bound)).size).toBeGreaterThan(1);
    expect(new Set(typesBought(leftToScheduler)).size).toBe(1);
    expect(refused(leftToScheduler)).toEqual([]);
  });

  it('cost no more when they are all alike', () => {
    const [bound, leftToScheduler] = [true, false].map((seatPods) => pack([nodePool(), pods[0]], { seatPods }));
    expect(costOf(leftToScheduler)).toBe(costOf(bound));
  });
});

it('makes the same plan from the same objects in any order', () => {
  const objects = [
    broad(BOTH, [oneOf('team', 'a', 'b')]),
    nodePool({ name: 'other', limits: { cpu: '16' }, weight: 5 }),
    daemonSet('agent'),
    daemonSet('logs', { cpu: '100m' }),
    ...replicas('web', 10, spread(ZONE, 'web')),
    ...replicas('db', 4, { cpu: '3', ...awayFrom(term(HOST, 'db')) }),
    ...replicas('job', 7, { cpu: '2', nodeSelector: { team: 'b' } }),
  ];
  expect(pack([...objects].reverse())).toEqual(pack(objects));
});
