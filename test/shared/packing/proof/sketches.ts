// Random clusters in outline. Few values for each field make rules collide often, and shrink to a readable case.
import fc from 'fast-check';
import { oneOf } from '../../../builders.ts';
import { HOST, ZONE, zone } from '../../scheduling/builders.ts';

export const CAPACITY_TYPE = 'karpenter.sh/capacity-type';
export const TYPE = 'node.kubernetes.io/instance-type';
export const RACK = 'example.com/rack';
const TEAM = 'example.com/team';
const ARCH = 'kubernetes.io/arch';
const CPUS = 'karpenter.k8s.aws/instance-cpu';
const FAMILY = 'karpenter.k8s.aws/instance-family';
const MOST_WORKLOADS = 5;

const pick = fc.constantFrom;
const some = (item, maxLength, minLength = 0) => fc.array(item, { minLength, maxLength });
const oneIn = (times, value) =>
  fc.oneof({ withCrossShrink: true }, { weight: times - 1, arbitrary: fc.constant(undefined) }, value);
const record = (fields) => fc.record(fields, { noNullPrototype: true });

const letter = pick('a', 'b', 'c');
const zones = fc.subarray([...'abc'].map(zone), { minLength: 1, maxLength: 2 });
const taint = record({ key: pick('dedicated', 'batch'), effect: pick('NoSchedule', 'NoExecute', 'PreferNoSchedule') });
const topologyKey = pick(ZONE, ZONE, ZONE, HOST, HOST, HOST, CAPACITY_TYPE, RACK, ARCH);

const requirement = fc.oneof(
  record({ key: pick(ZONE, 'failure-domain.beta.kubernetes.io/zone'), operator: pick('In', 'NotIn'), values: zones }),
  record({ key: pick(CPUS), operator: pick('Gt', 'Lt'), values: pick(['3'], ['7']) }),
  record({ key: pick(RACK, TEAM), operator: pick('Exists', 'DoesNotExist') }),
  record({ key: pick(RACK), operator: pick('In', 'NotIn'), values: pick(['r1'], ['r2']) }),
  pick(
    oneOf(ARCH, 'arm64'),
    oneOf(CAPACITY_TYPE, 'spot'),
    oneOf(CAPACITY_TYPE, 'on-demand'),
    oneOf(FAMILY, 'm6i', 'c6a'),
  ),
);

const nodeSelector = pick(
  { [ARCH]: 'amd64' },
  { [ZONE]: zone('a') },
  { [ZONE]: zone('b') },
  { [CAPACITY_TYPE]: 'on-demand' },
  { [TEAM]: 'red' },
  { [RACK]: 'r2' },
);

/** Whom a rule selects: the workload itself, its tier, or the workload at an index. */
const target = fc.oneof(pick('self', 'self', 'self', 'tier'), fc.nat(MOST_WORKLOADS - 1));

const spread = record({
  topologyKey,
  target: fc.oneof(pick('self'), target),
  maxSkew: pick(1, 1, 2),
  isSoft: oneIn(6, pick(true)),
  minDomains: oneIn(5, pick(2, 3, 4)),
  matchLabelKeys: oneIn(5, pick(['revision'])),
  nodeAffinityPolicy: oneIn(4, pick('Ignore', 'Honor')),
  nodeTaintsPolicy: oneIn(4, pick('Honor', 'Ignore')),
});

const podTerm = record({
  topologyKey,
  target,
  isSoft: oneIn(6, pick(true)),
  reach: oneIn(4, pick({ namespaceSelector: {} }, { namespaces: ['other'] }, { matchLabelKeys: ['revision'] })),
});

const workload = record({
  replicas: fc.integer({ min: 1, max: 6 }),
  cpu: pick('100m', '500m', '900m', '1500m', '3', '7'),
  memory: pick('128Mi', '1Gi', '3Gi', '10Gi'),
  tier: pick('front', 'back'),
  /** Indexes of the nodes on which an older revision runs, where it fits. */
  runsOn: oneIn(2, some(fc.nat(3), 4)),
  namespace: oneIn(8, pick('other')),
  requests: oneIn(12, pick({ 'nvidia.com/gpu': '1' }, { 'ephemeral-storage': '9Gi' })),
  priority: oneIn(4, pick(100, -5)),
  nodeSelector: oneIn(6, nodeSelector),
  nodeTerms: oneIn(5, some(some(requirement, 2, 1), 2, 1)),
  nodePreference: oneIn(8, requirement),
  tolerations: oneIn(2, pick([{ operator: 'Exists' }], [{ key: 'dedicated', operator: 'Exists' }])),
  port: oneIn(8, pick(80, 9100)),
  spreads: oneIn(2, fc.uniqueArray(spread, { minLength: 1, maxLength: 2, selector: (each) => each.topologyKey })),
  near: oneIn(6, some(podTerm, 2, 1)),
  awayFrom: oneIn(4, some(podTerm, 2, 1)),
  volumes: oneIn(6, record({ kind: pick('bound', 'unbound', 'zonal'), count: pick(1, 1, 9), from: fc.nat(2) })),
});

const limits = pick({ cpu: '8' }, { cpu: '20' }, { nodes: '1' }, { nodes: '3' }, { memory: '64Gi', nodes: '5' });

const pool = record({
  capacityTypes: pick(['on-demand'], ['spot', 'on-demand'], ['spot']),
  weight: oneIn(2, pick(10, 50)),
  limits: oneIn(4, limits),
  taint: oneIn(4, taint),
  labels: oneIn(3, pick({ [TEAM]: 'red' }, { [TEAM]: 'blue', [RACK]: 'r1' })),
  racks: oneIn(3, pick(['r1', 'r2'], ['r1', 'r2', 'r3'])),
  zones: oneIn(4, zones),
  types: oneIn(3, pick(oneOf(ARCH, 'amd64'), oneOf(FAMILY, 'm6i', 'c6i'), oneOf(CPUS, '2', '4'))),
  minValues: oneIn(5, pick({ key: TYPE, minValues: 5 }, { key: FAMILY, minValues: 2 })),
});

const daemon = record({
  cpu: pick('100m', '600m'),
  nodeSelector: oneIn(2, nodeSelector),
  isPicky: oneIn(3, pick(true)),
  port: oneIn(4, pick(9100)),
  tier: oneIn(6, pick('back')),
});

const node = record({
  letter,
  cpu: pick('2', '4', '8'),
  state: oneIn(3, pick('cordoned', 'leaving', 'ours')),
  taint: oneIn(5, taint),
  labels: oneIn(2, pick({ [TEAM]: 'red' }, { [RACK]: 'r1' }, { [CAPACITY_TYPE]: 'on-demand' })),
  volumeLimit: pick(25, 2),
});

export const clusterSketch = record({
  workloads: some(workload, MOST_WORKLOADS, 1),
  pools: some(pool, 3, 1),
  daemons: some(daemon, 2),
  nodes: some(node, 4),
  policy: oneIn(4, fc.oneof(pick({ seatPods: false }, { preferences: 'ignore' }), record({ limits }))),
});

/** DOVETAIL_SEED and DOVETAIL_RUNS turn the quick run into a search. */
export function runsOf(quick) {
  return { seed: Number(process.env.DOVETAIL_SEED ?? 1), numRuns: Number(process.env.DOVETAIL_RUNS ?? quick) };
}
