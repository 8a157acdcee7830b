import { describe, expect, it } from 'vitest';
import { packPods } from '../../../shared/packing/pack.ts';
import { shapeOf } from '../../../shared/scheduling/shape.ts';
import { cache, node, nodePool, oneOf, pod, snapshotOf } from '../../builders.ts';
import { awayFrom, HOST, inZone, nodeAffinity, replicas, spread, term, ZONE, zone } from '../scheduling/builders.ts';
import { countsByZone, draining, names, placed, plan, toySnapshot } from './plans.ts';

/** A 4-CPU machine that has no node yet, and whose zone EC2 has still to choose. */
function withBooting(snapshot, planned, rest = {}) {
  const booting = {
    name: 'new',
    ours: true,
    phase: 'booting',
    labels: {},
    taints: [],
    allocatable: { cpu: 4000, memory: 2 ** 34, pods: 58 },
    limitUsage: { cpu: 4000, nodes: 1 },
    pricePerHour: 2,
    pods: [],
    plannedPods: planned.length
      ? [{ shape: shapeOf(planned[0], cache), pods: names(planned).map((name) => `default/${name}`) }]
      : [],
    ...rest,
  };
  return { ...snapshot, machines: [...snapshot.machines, booting] };
}

const launched = ({ launches }) => launches.flatMap(({ pods }) => names(pods));

describe('planned pods', () => {
  const choosy = nodeAffinity([oneOf(ZONE, zone('a'), zone('b'))]);
  const [first, second, third] = replicas('web', 3, choosy);

  it("go to the pod they were bought for, though the machine's labels are uncertain", () => {
    const packing = packPods(withBooting(toySnapshot([first, second]), [second]));
    expect(placed(packing)).toEqual({ 'web-1': 'new' });
    expect(launched(packing)).toEqual(['web-0']);
  });

  it('go to another pod of the shape when that one is gone', () => {
    expect(placed(packPods(withBooting(toySnapshot([second, third]), [first])))).toEqual({ 'web-1': 'new' });
  });

  it.each(['web-0', 'web-7'])('are taken once %s is on the machine', (name) => {
    const cordoned = {
      phase: 'cordoned',
      node: node('new'),
      pods: [pod(name, { ...choosy, nodeName: 'new' })],
    };
    expect(launched(packPods(withBooting(toySnapshot([second]), [first], cordoned)))).toEqual(['web-1']);
  });

  it('are void on a node that came with too little memory', () => {
    const web = pod('web-0', { memory: '1450Mi' });
    const booted = (mib) => ({ node: node('new'), allocatable: { cpu: 4000, memory: mib * 2 ** 20, pods: 58 } });
    expect(launched(packPods(withBooting(toySnapshot([web]), [web], booted(1400))))).toEqual(['web-0']);
    expect(launched(packPods(withBooting(toySnapshot([web]), [web], booted(1500))))).toEqual([]);
  });

  it('stand while a device plugin or a label is still to come', () => {
    const train = pod('train', {
      requests: { 'nvidia.com/gpu': 1 },
      nodeSelector: { 'topology.ebs.csi.aws.com/zone': zone('a') },
    });
    expect(placed(packPods(withBooting(toySnapshot([train]), [train], { node: node('new') })))).toEqual({
      train: 'new',
    });
  });

  it('keep later launches out of a zone that would strand their pods', () => {
    const web = replicas('web', 3, spread(ZONE, 'web'));
    const snapshot = withBooting(toySnapshot([web, pod('big', { cpu: '6' })]), web, { labels: inZone('b') });
    expect(countsByZone(packPods(snapshot), 'big')).toEqual({ b: 1 });
  });

  it('are not for a pod that came back larger under the same name', () => {
    const snapshot = withBooting(toySnapshot([pod('db-0', { cpu: '6' })]), [pod('db-0')]);
    expect(launched(packPods(snapshot))).toEqual(['db-0']);
  });
});

describe('free room', () => {
  it.each([
    ['booting', { phase: 'booting' }, true],
    ['cordoned', { phase: 'cordoned' }, true],
    ['ready', { phase: 'ready' }, true],
    ['unusable', { phase: 'unusable' }, false],
    ['leaving', { phase: 'leaving' }, false],
  ])('on a machine that is %s', (_, state, isUsed) => {
    const web = pod('web', { tolerations: [{ operator: 'Exists' }] });
    expect(launched(packPods(withBooting(toySnapshot([web]), [], state)))).toEqual(isUsed ? [] : ['web']);
  });

  it('is not counted on where an unknown zone could break a rule', () => {
    const notInA = pod('web', nodeAffinity([{ key: ZONE, operator: 'NotIn', values: [zone('a')] }]));
    const db = pod('db', { nodeName: 'n', cpu: '4' });
    const snapshot = toySnapshot([notInA, node('n'), db, pod('api', awayFrom(term(ZONE, 'db')))]);
    expect(packPods(withBooting(snapshot, [])).placements).toEqual([]);
  });

  it('goes to higher priority first', () => {
    const packing = plan([node('n'), pod('big', { cpu: '4' }), pod('vip', { cpu: '1', priority: 10 })]);
    expect(placed(packing)).toEqual({ vip: 'n' });
  });

  it('is dealt round the nodes', () => {
    const machines = Object.values(placed(plan([node('m'), node('n'), replicas('web', 4)])));
    expect(machines.sort()).toEqual(['m', 'm', 'n', 'n']);
  });

  it('is closed on request, and then refusals come without reasons', () => {
    const packing = packPods(toySnapshot([node('n'), pod('web')]), {
      noLaunches: true,
      closedMachines: new Set(['n']),
    });
    expect(packing).toMatchObject({ launches: [], placements: [], unschedulable: [{ refusals: [] }] });
  });

  it('is used in one zone once launches in the others have evened a spread', () => {
    const crowded = [...'bc'].map((letter) => node(letter, { labels: inZone(letter), allocatable: { cpu: '0' } }));
    const packing = plan([node('a'), crowded, replicas('web', 9, spread(ZONE, 'web'))]);
    expect(packing.placements).toHaveLength(3);
    expect(countsByZone(packing, 'web')).toEqual({ b: 3, c: 3 });
  });
});

describe('pods on a leaving machine', () => {
  const drain = (objects, options = {}, policy = {}) =>
    packPods(draining(toySnapshot(objects, policy), 'old'), options);

  it('do not repel their own replacement pods', () => {
    const web = pod('web-0', { nodeName: 'old', ...awayFrom(term(ZONE, 'web')) });
    expect(placed(drain([node('old'), node('next'), web]))).toEqual({ 'web-0': 'next' });
  });

  it('are relaunched in the zone that their spread would leave empty', () => {
    const others = [node('b', { labels: inZone('b') }), pod('web-1', { nodeName: 'b' })];
    const packing = drain([node('old'), others, pod('web-0', { nodeName: 'old', ...spread(ZONE, 'web') })]);
    expect(countsByZone(packing, 'web')).toEqual({ a: 1 });
  });

  it('do not double up on a host while a replacement would stand empty', () => {
    const hosts = spread(HOST, 'web', { nodeTaintsPolicy: 'Honor' });
    const packing = drain([
      [node('old'), pod('web-0', { nodeName: 'old', ...hosts }), pod('big', { nodeName: 'old', cpu: '3' })],
      [node('next'), pod('web-1', { nodeName: 'next', cpu: '2', ...hosts })],
    ]);
    expect(launched(packing).sort()).toEqual(['big', 'web-0']);
  });

  it('have a node launched for a preference that they have now, but not for one that they lack', () => {
    const prefers = (letter) => ({
      nodeName: 'old',
      affinity: {
        nodeAffinity: {
          preferredDuringSchedulingIgnoredDuringExecution: [
            { weight: 1, preference: { matchExpressions: [oneOf(ZONE, zone(letter))] } },
          ],
        },
      },
    });
    const cluster = [
      node('old'),
      node('next', { labels: { [ZONE]: zone('c') } }),
      pod('in-a', prefers('a')),
      pod('in-b', prefers('b')),
    ];
    expect(launched(drain(cluster))).toEqual(['in-a']);
    expect(launched(drain(cluster, {}, { preferences: 'ignore' }))).toEqual([]);
  });
});

it('plans nothing for pods that need no node', () => {
  const web = pod('web');
  const idle = [
    pod('gated', { schedulingGates: [{ name: 'wait' }] }),
    { ...web, status: { ...web.status, phase: 'Failed' } },
    { ...web, metadata: { ...web.metadata, name: 'going', deletionTimestamp: web.metadata.creationTimestamp } },
    { ...pod('preemptor'), status: { ...web.status, nominatedNodeName: 'n' } },
  ];
  expect(packPods(snapshotOf([nodePool(), idle]))).toEqual({ launches: [], placements: [], unschedulable: [] });
});
