// Clusters on which the search once found a fault, each cut down to its cause.
import { expect, it } from 'vitest';
import { oneOf, pod } from '../../../builders.ts';
import { boundVolume, HOST, mounts, ZONE, zone } from '../../scheduling/builders.ts';
import { plan as planFor, refused } from '../plans.ts';
import { examine, examineInTwoWaves } from './properties.ts';
import { CAPACITY_TYPE, TYPE } from './sketches.ts';

const ARCH = 'kubernetes.io/arch';
const FIVE_TYPES = { key: TYPE, minValues: 5 };

const workload = (fields) => ({ replicas: 1, cpu: '100m', memory: '128Mi', tier: 'front', ...fields });
const pool = (fields) => ({ capacityTypes: ['on-demand'], ...fields });
const node = (letter, fields) => ({ letter, cpu: '8', volumeLimit: 2, ...fields });
const over = (topologyKey, fields) => ({ topologyKey, target: 'self', maxSkew: 1, ...fields });

it.each([
  {
    name: 'a cheaper pool that cannot meet its minValues leaves the pod to another',
    workloads: [workload({ requests: { 'nvidia.com/gpu': '1' } })],
    pools: [pool(), pool({ capacityTypes: ['spot'], minValues: FIVE_TYPES })],
    left: [],
  },
  {
    name: 'a pod is not pinned to a domain that has too few types for minValues',
    workloads: [workload({ cpu: '3', spreads: [over(ARCH)] })],
    pools: [pool({ minValues: FIVE_TYPES, types: oneOf('karpenter.k8s.aws/instance-cpu', '4') })],
    left: [],
  },
  {
    name: 'a pool whose limit leaves too few types for minValues leaves the pod to another',
    workloads: [workload({ replicas: 2, port: 9100 }), workload({ memory: '10Gi' })],
    pools: [pool({ capacityTypes: ['spot'], limits: { cpu: '8' }, minValues: FIVE_TYPES }), pool()],
    daemons: [{ cpu: '600m', nodeSelector: { [ARCH]: 'amd64' }, port: 9100 }],
    left: [],
  },
  {
    name: 'a zone that a limit kept from opening does not hold back a spread',
    workloads: [workload({ replicas: 4, runsOn: [0], spreads: [over(ZONE, { maxSkew: 2 }), over(HOST)] })],
    pools: [
      pool({ zones: [zone('c')] }),
      pool({ capacityTypes: ['spot'], weight: 50, limits: { nodes: '3' }, types: oneOf(ARCH, 'amd64') }),
    ],
    nodes: [node('a', { state: 'leaving' })],
    left: [],
  },
  {
    name: 'a limit is not spent on a pod that cannot run without the one it shuts out',
    workloads: [workload({ cpu: '7' }), workload({ cpu: '1500m', near: [{ topologyKey: ZONE, target: 0 }] })],
    pools: [pool({ limits: { cpu: '8' } })],
    left: ['w1-0'],
  },
  {
    name: 'a booting node counts for a spread while another of its topology labels is undecided',
    workloads: [
      workload({ cpu: '3', memory: '10Gi', runsOn: [0] }),
      workload({
        replicas: 3,
        priority: -5,
        spreads: [over(ZONE, { target: 'tier' }), over(ARCH, { maxSkew: 2 })],
        volumes: { kind: 'bound', count: 9, from: 0 },
      }),
    ],
    pools: [pool({ capacityTypes: ['spot', 'on-demand'] })],
    nodes: [node('c')],
    left: ['w1-2'],
  },
])('$name', ({ left, ...sketch }) => {
  const { plan, faults } = examine(sketch);
  expect(faults).toEqual([]);
  expect(refused(plan)).toEqual(left);
});

it.each([ZONE, ARCH, CAPACITY_TYPE])(
  'waits for EC2 to decide the %s of a booting node whose pods it must avoid',
  (key) => {
    const { plan, faults } = examineInTwoWaves({
      workloads: [workload(), workload({ awayFrom: [{ topologyKey: key, target: 0 }] })],
      pools: [pool({ capacityTypes: ['spot', 'on-demand'] })],
    });
    expect(faults).toEqual([]);
    expect(refused(plan)).toEqual(['w1-0']);
  },
);

it.each([
  ['Bound', []],
  ['Lost', ['db-0']],
])('plans for a claim that is %s as kube-scheduler would', (phase, left) => {
  const [claim, volume] = boundVolume('data', 'a');
  expect(refused(planFor([pod('db-0', mounts('data')), { ...claim, status: { phase } }, volume]))).toEqual(left);
});
