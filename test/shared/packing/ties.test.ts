// Pods whose place depends on other pending pods, or on a rule that only the node enforces.

import { describe, expect, it } from 'vitest';
import { describeRefusals } from '../../../shared/messages/refusals.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { shapeOf } from '../../../shared/scheduling/shape.ts';
import { cache, node, nodePool, oneOf, pod, snapshotOf } from '../../builders.ts';
import {
  awayFrom,
  boundVolume,
  claim,
  HOST,
  inZone,
  mounts,
  near,
  nodeAffinity,
  replicas,
  spread,
  storageClass,
  term,
  withMetadata,
  ZONE,
  zone,
} from '../scheduling/builders.ts';
import { draining, launchOf, names, placed, plan, refused, toySnapshot, zonesOf } from './plans.ts';

const only = (letter) => ({ nodeSelector: inZone(letter) });
const follows = (app) => near(term(ZONE, app));
const shuns = (app) => awayFrom(term(ZONE, app));
const big = { cpu: '2' };

describe('a domain is chosen with the waiting pods in mind', () => {
  const inAOrB = {
    affinity: { ...shuns('k').affinity, ...nodeAffinity([oneOf(ZONE, zone('a'), zone('b'))]).affinity },
  };
  const preference = { matchExpressions: [oneOf(ZONE, zone('a'))] };
  const prefersA = {
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] } },
  };

  it.each([
    [
      'a follower with a selector',
      [pod('db', big), replicas('web', 2, { ...follows('db'), ...only('c') })],
      { db: 'c' },
    ],
    [
      'a follower with a volume',
      [pod('cache', big), pod('db', { ...follows('cache'), ...mounts('data') }), boundVolume('data', 'c')],
      { cache: 'c' },
    ],
    [
      'a chain of followers',
      [pod('db', big), pod('api', follows('db')), pod('web', { ...follows('api'), ...only('c') })],
      { db: 'c', api: 'c' },
    ],
    [
      'followers in two zones',
      [
        replicas('db', 2),
        pod('api', { ...follows('db'), ...only('b') }),
        pod('web', { ...follows('db'), ...only('c') }),
      ],
      { 'db-0': 'b', 'db-1': 'c' },
    ],
    [
      'a follower that spreads',
      [replicas('db', 3), replicas('web', 3, { ...follows('db'), ...spread(ZONE, 'web') })],
      { 'db-0': 'a', 'db-1': 'b', 'db-2': 'c' },
    ],
    [
      'a leader that prefers another zone',
      [pod('db', prefersA), pod('web', { ...follows('db'), ...only('c') })],
      { db: 'c' },
    ],
    ['a tied pod that it shuns', [pod('api', { ...big, ...shuns('db') }), pod('db', only('a'))], { api: 'b' }],
    ['a tied pod that shuns it', [pod('api', big), pod('db', { ...shuns('api'), ...only('a') })], { api: 'b' }],
    ['a tied pod of lower priority', [pod('api', { priority: 9, ...shuns('db') }), pod('db', only('a'))], { api: 'b' }],
    ['two rivals with two zones', [pod('k-9', { ...big, ...shuns('k') }), replicas('k', 2, inAOrB)], { 'k-9': 'c' }],
    [
      "a rival's volume, and another's selector",
      [
        pod('k-0', { ...big, ...shuns('k') }),
        pod('k-1', { ...shuns('k'), ...only('a') }),
        pod('k-2', { ...shuns('k'), ...mounts('data') }),
        boundVolume('data', 'c'),
      ],
      { 'k-0': 'b' },
    ],
  ])('%s', (_, objects, zones) => {
    const packing = plan(objects);
    expect(refused(packing)).toEqual([]);
    for (const [name, letter] of Object.entries(zones)) expect(zonesOf(launchOf(packing, name))).toBe(letter);
  });

  it('but the only zone goes to the higher priority', () => {
    const api = pod('api', { priority: 9, ...shuns('db'), ...only('a') });
    expect(refused(plan([api, pod('db', only('a'))]))).toEqual(['db']);
  });
});

describe('pods that share a claim', () => {
  const once = { accessModes: ['ReadWriteOnce'] };
  const bound = boundVolume('data', 'a', once);
  const unbound = (rest = {}, modes = once) => [
    storageClass('gp3', rest),
    claim('data', { storageClassName: 'gp3', ...modes }),
  ];
  const users = (count, rest = {}) => replicas('web', count, { ...big, ...mounts('data'), ...rest });
  const apart = awayFrom(term(HOST, 'web'));
  const holder = pod('old', { ...mounts('data'), cpu: '4', nodeName: 'n' });
  const home = (cpu) => node('n', { labels: inZone('a'), allocatable: { cpu } });
  const leaving = withMetadata(holder, { deletionTimestamp: '2026-01-01T00:00:00Z' });

  it.each([
    ['bound', [bound, users(3)], [3], 0],
    ['unbound', [unbound(), users(3)], [3], 0],
    ['of different workloads', [unbound(), users(1), pod('api', mounts('data'))], [2], 0],
    [
      'through a pod with two claims',
      [
        bound,
        boundVolume('logs', 'a', once),
        users(1),
        pod('ship', { ...big, ...mounts('logs') }),
        pod('both', mounts('data', 'logs')),
      ],
      [3],
      0,
    ],
    ['too many for a node', [bound, users(5)], [4], 1],
    ['that avoid each other', [bound, users(2, apart)], [1], 1],
    ['with a pod on a full node', [bound, home('4'), holder, users(1)], [], 1],
    ['with a pod that is terminating', [bound, home('4'), leaving, users(1)], [1], 0],
    ['ReadWriteMany', [unbound({}, { accessModes: ['ReadWriteMany'] }), users(2, apart)], [1, 1], 0],
    ['on EFS', [unbound({ provisioner: 'efs.csi.aws.com' }), users(2, apart)], [1, 1], 0],
  ])('%s', (_, objects, podsPerNode, left) => {
    const { launches, unschedulable } = plan(objects);
    expect(launches.map(({ pods }) => pods.length)).toEqual(podsPerNode);
    const reason = expect.stringContaining('shares the ReadWriteOnce claim "data"');
    expect(unschedulable.map(({ refusals }) => describeRefusals(refusals))).toEqual(Array(left).fill([reason]));
  });

  it('go to the node that has the volume', () => {
    const fuller = node('m', { labels: inZone('a'), allocatable: { cpu: '2' } });
    expect(placed(plan([bound, home('8'), fuller, holder, users(2)]))).toEqual({ 'web-0': 'n', 'web-1': 'n' });
  });

  it('leave a node together', () => {
    const { launches } = packPods(draining(toySnapshot([bound, home('8'), users(3, { nodeName: 'n' })]), 'n'));
    expect(launches.map(({ pods }) => names(pods))).toEqual([['web-0', 'web-1', 'web-2']]);
  });
});

describe('spec.os', () => {
  const linux = node('n', { labels: { 'kubernetes.io/os': 'linux' } });
  const on = (name) => pod('web', { os: { name } });

  it.each([
    ['linux', 'a new node', [], []],
    ['linux', 'free room', [linux], []],
    ['windows', 'a new node', [], ['web']],
    ['windows', 'free room', [linux], ['web']],
  ])('%s, offered %s with Linux', (name, _, nodes, left) => {
    const packing = packPods(snapshotOf([nodePool(), nodes, on(name)]));
    expect(refused(packing)).toEqual(left);
    for (const { refusals } of packing.unschedulable)
      expect(describeRefusals(refusals)[0]).toContain('kubernetes.io/os=windows');
  });

  it('keeps a pod out of the room planned for another', () => {
    expect(shapeOf(on('windows'), cache)).not.toBe(shapeOf(pod('web'), cache));
  });
});
