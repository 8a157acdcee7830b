// Wrong decisions that other autoscalers have been reported to make.

import { expect, it } from 'vitest';
import { describeRefusals } from '../../../shared/messages/refusals.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { daemonSet, node, oneOf, pod } from '../../builders.ts';
import {
  boundVolume,
  claim,
  csiNode,
  HOST,
  hostPort,
  inZone,
  mounts,
  nodeAffinity,
  spread,
  storageClass,
  ZONE,
} from '../scheduling/builders.ts';
import { CPUS, draining, placed, plan, pool, refused, toySnapshot, typesBought, zonesOf } from './plans.ts';

const POOL = 'karpenter.sh/nodepool';
const full = (name, labels, rest = {}) => node(name, { labels, allocatable: { cpu: '500m' }, ...rest });

it('does not add together DaemonSets that are for different node sizes', () => {
  const sized = (operator, cpus) => nodeAffinity([{ key: CPUS, operator, values: [cpus] }]);
  const light = daemonSet('light', { cpu: '500m', ...sized('Lt', '5') });
  const heavy = daemonSet('heavy', { cpu: '3', ...sized('Gt', '4') });
  const packing = plan([light, heavy, pod('web', { cpu: '3' })]);
  expect(typesBought(packing)).toEqual(['medium']);
  expect(packing.launches[0].requests.cpu).toBe(3500);
});

it("takes a DaemonSet's placement from its template, not from a live pod", () => {
  const packing = plan([
    pool('a'),
    pool('b'),
    daemonSet('agent', { cpu: '2', ...nodeAffinity([oneOf(POOL, 'a')]) }),
    node('n', { labels: { [POOL]: 'a' } }),
    pod('agent-1', { owner: 'DaemonSet', nodeName: 'n', cpu: '2', ...nodeAffinity([oneOf(HOST, 'n')]) }),
    pod('web', { cpu: '1500m', nodeSelector: { [POOL]: 'b' } }),
  ]);
  expect(typesBought(packing)).toEqual(['small']);
  expect(packing.launches[0].poolName).toBe('b');
});

it.each([
  ['a live pod', [full('n'), pod('agent-1', { owner: 'DaemonSet', nodeName: 'n', cpu: '1' })]],
  [
    'the LimitRange',
    { kind: 'LimitRange', metadata: { name: 'l' }, spec: { limits: [{ type: 'Container', default: { cpu: '1' } }] } },
  ],
])("sees a DaemonSet's defaulted requests in %s", (_, evidence) => {
  const agent = daemonSet('agent', { containers: [{ name: 'agent' }] });
  expect(typesBought(plan([agent, evidence, pod('web', { cpu: '3500m' })]))).toEqual(['large']);
});

it('launches nothing for a host port that a DaemonSet holds', () => {
  const { launches, unschedulable } = plan([daemonSet('agent', hostPort(9000)), pod('web', hostPort(9000))]);
  expect(launches).toEqual([]);
  expect(describeRefusals(unschedulable[0].refusals)).toEqual([
    'NodePool "general": its host port 9000/TCP is taken by DaemonSet "default/agent", which would run on the new node',
  ]);
});

it('takes no spread domains from a pool that the pod cannot use', () => {
  const taints = [{ key: 'a', effect: 'NoSchedule' }];
  const spec = {
    nodeSelector: { [POOL]: 'a' },
    tolerations: [{ key: 'a', operator: 'Exists' }],
    ...spread('slot', 'web', { nodeAffinityPolicy: 'Honor', nodeTaintsPolicy: 'Honor' }),
  };
  const { launches } = plan([
    pool('a', { requirements: [oneOf('slot', '1')], template: { taints } }),
    pool('b', { requirements: [oneOf('slot', '2', '3')] }),
    full('n', { [POOL]: 'a', slot: '1' }, { taints }),
    pod('web-0', { ...spec, nodeName: 'n' }),
    pod('web-1', spec),
  ]);
  expect(launches).toMatchObject([{ poolName: 'a', labels: { slot: '1' } }]);
});

it("does not let a volume's zone shrink a spread", () => {
  const zones = spread(ZONE, 'db', { minDomains: 3 });
  const running = [...'abbc'].map((letter, index) => [
    full(`n${index}`, inZone(letter)),
    pod(`db-${index}`, { ...zones, nodeName: `n${index}` }),
  ]);
  const { launches } = plan([running, boundVolume('data', 'a'), pod('db-4', { ...zones, ...mounts('data') })]);
  expect(launches.map(zonesOf)).toEqual(['a']);
});

it("applies a volume's zone to every affinity term", () => {
  const terms = nodeAffinity([oneOf(POOL, 'other')], [oneOf(POOL, 'general')]);
  const packing = plan([
    node('roomy', { labels: { [POOL]: 'general' } }),
    boundVolume('data', 'b'),
    pod('db', { ...terms, ...mounts('data') }),
  ]);
  expect(packing.placements).toEqual([]);
  expect(packing.launches.map(zonesOf)).toEqual(['b']);
});

it('launches when attachment slots are exhausted, though CPU is spare', () => {
  const cluster = [
    node('n'),
    csiNode('n', 2),
    boundVolume('one', 'a'),
    boundVolume('two', 'a'),
    pod('db', { nodeName: 'n', ...mounts('one', 'two') }),
    storageClass('gp3'),
    claim('new', { storageClassName: 'gp3' }),
  ];
  expect(plan([cluster, pod('web', mounts('new'))]).launches).toHaveLength(1);
  expect(plan([cluster, pod('web')])).toMatchObject({ launches: [], placements: [{ machine: 'n' }] });
});

it('counts a draining node as a spread domain, unless taints are honoured', () => {
  const drain = (rest) => {
    const cluster = [0, 1, 2].map((index) => [
      node(`n${index}`),
      pod(`web-${index}`, { nodeName: `n${index}`, ...spread(HOST, 'web', rest) }),
    ]);
    return packPods(draining(toySnapshot(cluster), 'n0'), { noLaunches: true });
  };
  expect(refused(drain())).toEqual(['web-0']);
  expect(placed(drain({ nodeTaintsPolicy: 'Honor' }))).toEqual({ 'web-0': 'n1' });
});
