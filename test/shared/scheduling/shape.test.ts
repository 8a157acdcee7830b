import { describe, expect, it } from 'vitest';
import { DEFAULT_POLICY } from '../../../shared/model/policy.ts';
import { bindingScope } from '../../../shared/scheduling/binding.ts';
import { shapeOf } from '../../../shared/scheduling/shape.ts';
import { cache, pod, snapshotOf } from '../../builders.ts';
import {
  awayFrom,
  boundVolume,
  claim,
  HOST,
  hostPort,
  inZone,
  mounts,
  near,
  spread,
  storageClass,
  term,
  ZONE,
} from './builders.ts';

describe('shapeOf', () => {
  const shape = shapeOf(pod('web-0'), cache);

  it.each([
    ['a sibling', {}],
    ['a pod that is bound', { nodeName: 'n', labels: { app: 'web', ...inZone('a') } }],
    ['another spelling of a quantity', { cpu: 0.5 }],
    ['a StatefulSet replica', { labels: { 'statefulset.kubernetes.io/pod-name': 'web-1', app: 'web' } }],
    ['a generated token volume', { volumes: [{ name: 'kube-api-access-x7k2p', projected: {} }] }],
  ])('is the same for %s', (_, spec) => {
    expect(shapeOf(pod('web-1', spec), cache)).toBe(shape);
  });

  it.each([
    ['requests', { cpu: '2' }],
    ['namespace', { namespace: 'other' }],
    ['labels', { labels: { app: 'api' } }],
    ['selector', { nodeSelector: inZone('a') }],
    ['tolerations', { tolerations: [{ operator: 'Exists' }] }],
    ['priority', { priority: 5 }],
    ['spread', spread(ZONE, 'web')],
    ['claims', mounts('data')],
  ])('differs with the %s', (_, spec) => {
    expect(shapeOf(pod('web-1', spec), cache)).not.toBe(shape);
  });

  it('keeps the value that stored claims hold', () => {
    expect(shape).toBe('839c3cdf828f23de');
  });
});

describe('bindingScope', () => {
  const others = [
    boundVolume('bound', 'a'),
    claim('fresh', { storageClassName: 'gp3' }),
    storageClass('gp3'),
    pod('loner', awayFrom(term(ZONE, 'avoided'))),
  ];

  it.each([
    ['a plain pod', {}, 'node'],
    ['a host port', hostPort(80), 'node'],
    ['a bound volume', mounts('bound'), 'node'],
    ['anti-affinity on the host', awayFrom(term(HOST, 'web')), 'node'],
    ['a soft spread', spread(ZONE, 'web', { whenUnsatisfiable: 'ScheduleAnyway' }), 'node'],
    ['a zone spread', spread(ZONE, 'web'), 'cluster'],
    ['a host spread', spread(HOST, 'web'), 'cluster'],
    ['affinity', near(term(HOST, 'web')), 'cluster'],
    ['anti-affinity in the zone', awayFrom(term(ZONE, 'web')), 'scheduler'],
    ["another pod's anti-affinity in the zone", { labels: { app: 'avoided' } }, 'scheduler'],
    ['an unbound volume', mounts('fresh'), 'scheduler'],
    ['a resource claim', { resourceClaims: [{ name: 'gpu' }] }, 'scheduler'],
    ['another scheduler', { schedulerName: 'volcano' }, 'scheduler'],
  ])('of %s', (_, spec, scope) => {
    const web = pod('web-0', spec);
    expect(bindingScope(web, snapshotOf([web, others]))).toBe(scope);
  });

  it('is the scheduler for every pod when pre-binding is off', () => {
    const snapshot = snapshotOf([], { policy: { ...DEFAULT_POLICY, seatPods: false } });
    expect(bindingScope(pod('web-0'), snapshot)).toBe('scheduler');
  });
});
