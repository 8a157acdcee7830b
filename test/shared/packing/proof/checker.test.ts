// A checker that cannot fail proves nothing. Each case spoils a good plan in one way.
import { describe, expect, it } from 'vitest';
import { packPods } from '../../../../shared/packing/pack.ts';
import { HOST, ZONE, zone } from '../../scheduling/builders.ts';
import { faultsOf } from './checker.ts';
import { snapshotFrom } from './clusters.ts';
import { TYPE } from './sketches.ts';

const sketchOf = ({ workload, pool, ...rest }) => ({
  workloads: [{ replicas: 1, cpu: '1500m', memory: '128Mi', tier: 'front', ...workload }],
  pools: [{ capacityTypes: ['on-demand'], ...pool }],
  ...rest,
});

const eachLaunch = (change) => (plan) => ({
  ...plan,
  launches: plan.launches.map((launch) => ({ ...launch, ...change(launch) })),
});
const alsoOffering = (fields) =>
  eachLaunch(({ offerings }) => ({ offerings: [...offerings, { ...offerings[0], ...fields }] }));
const onlyOffering = (fields) => eachLaunch(({ offerings }) => ({ offerings: [{ ...offerings[0], ...fields }] }));
const podsOf = ({ launches }) => launches.flatMap(({ pods }) => pods);
const onOneNode = (plan) => ({ ...plan, launches: [{ ...plan.launches[0], pods: podsOf(plan) }] });

const small = { replicas: 2, cpu: '100m' };
const overZones = { replicas: 6, spreads: [{ topologyKey: ZONE, target: 'self', maxSkew: 1 }] };
const zones = [...'abc'].map((letter) => ({ letter, cpu: '1', volumeLimit: 25 }));

describe('the checker', () => {
  it.each([
    ['a lost pod', {}, (plan) => ({ ...plan, launches: [] }), /^accounting/],
    ['a pod bought twice', {}, (plan) => ({ ...plan, launches: [...plan.launches, ...plan.launches] }), /^accounting/],
    ['a small type', { workload: { cpu: '3' } }, alsoOffering({ instanceType: 'm5.large' }), /Insufficient cpu/],
    ['no room for a DaemonSet', { daemons: [{ cpu: '600m' }] }, alsoOffering({ instanceType: 'm5.large' }), /cpu/],
    ['a capacity type that the pool lacks', {}, alsoOffering({ capacityType: 'spot' }), /pool does not have it/],
    [
      'a zone without the volume',
      { workload: { volumes: { kind: 'bound', count: 1, from: 0 } } },
      alsoOffering({ zone: zone('b') }),
      /PersistentVolume's node affinity/,
    ],
    ['a shared host port', { workload: { ...small, port: 80 } }, onOneNode, /free ports/],
    [
      'rivals on one node',
      { workload: { ...small, awayFrom: [{ topologyKey: HOST, target: 'self' }] } },
      onOneNode,
      /anti-affinity/,
    ],
    ['a skewed spread', { workload: overZones, nodes: zones }, onlyOffering({ zone: zone('a') }), /^order.*spread/],
    [
      'a spread that EC2 may skew',
      { workload: overZones, nodes: zones },
      eachLaunch(({ offerings }) => ({ fallback: offerings.map((each) => ({ ...each, zone: zone('a') })) })),
      /^mix.*spread/,
    ],
    ['a broken limit', { pool: { limits: { cpu: '8' } } }, alsoOffering({ instanceType: 'm5.4xlarge' }), /^limit/],
    ['unmet minValues', { pool: { minValues: { key: TYPE, minValues: 5 } } }, onlyOffering({}), /^minValues/],
    ['too few Spot types', { pool: { capacityTypes: ['spot'] } }, onlyOffering({}), /^spot/],
    [
      'a needless refusal',
      {},
      (plan) => ({
        ...plan,
        launches: [],
        unschedulable: podsOf(plan).map((pod) => ({ pod, refusals: [{ kind: 'unsolved' }] })),
      }),
      /^neglect/,
    ],
  ])('finds %s', (_, sketch, spoil, fault) => {
    const snapshot = snapshotFrom(sketchOf(sketch));
    const plan = packPods(snapshot);
    expect(faultsOf(snapshot, plan)).toEqual([]);
    expect(faultsOf(snapshot, spoil(plan))).toContainEqual(expect.stringMatching(fault));
  });
});
