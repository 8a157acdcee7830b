import { describe, expect, it } from 'vitest';
import { describeRefusals } from '../../../shared/messages/refusals.ts';
import { daemonSet, node, oneOf, pod } from '../../builders.ts';
import {
  awayFrom,
  boundVolume,
  claim,
  HOST,
  hostPort,
  inZone,
  mounts,
  near,
  replicas,
  spread,
  spreadOver,
  storageClass,
  term,
  ZONE,
  zone,
} from '../scheduling/builders.ts';
import { costOf, countsByZone, launchOf, names, plan, pool, refused, TYPE, typesBought, zonesOf } from './plans.ts';

const podCounts = ({ launches }) => launches.map(({ pods }) => pods.length).sort();
const fullNode = (name, letter) => node(name, { labels: inZone(letter), allocatable: { pods: '0' } });

describe('spread', () => {
  it('pins launches to zones, evenly, and fills them with other pods', () => {
    const packing = plan([replicas('web', 6, spread(ZONE, 'web')), replicas('api', 3, { cpu: '1' })]);
    expect(countsByZone(packing, 'web')).toEqual({ a: 2, b: 2, c: 2 });
    expect(costOf(packing)).toBe(3);
  });

  it('evens out the replicas that exist', () => {
    const running = [0, 1].map((index) => pod(`web-9${index}`, { nodeName: 'a' }));
    const packing = plan([fullNode('a', 'a'), running, replicas('web', 4, spread(ZONE, 'web'))]);
    expect(countsByZone(packing, 'web')).toEqual({ b: 2, c: 2 });
  });

  it('stops at the skew when a zone has a node but no offering', () => {
    const packing = plan([fullNode('d', 'd'), replicas('web', 5, spread(ZONE, 'web'))]);
    expect(countsByZone(packing, 'web')).toEqual({ a: 1, b: 1, c: 1 });
    expect(describeRefusals(packing.unschedulable[0].refusals)[0]).toMatch(
      /topology spread over .*zone would exceed a skew of 1/,
    );
  });

  it('stops at the skew when there are fewer zones than minDomains', () => {
    expect(refused(plan([replicas('web', 5, spread(ZONE, 'web', { minDomains: 4 }))]))).toHaveLength(2);
  });

  it('works on a custom key', () => {
    const racks = pool('general', { requirements: [oneOf('rack', '1', '2')] });
    const { launches } = plan([racks, replicas('web', 4, spread('rack', 'web'))]);
    expect(launches.map(({ labels, pods }) => [labels.rack, pods.length]).sort()).toEqual([
      ['1', 2],
      ['2', 2],
    ]);
  });

  it('allows maxSkew pods on each new host', () => {
    expect(podCounts(plan([replicas('web', 6, { cpu: '100m', ...spread(HOST, 'web', { maxSkew: 2 }) })]))).toEqual([
      2, 2, 2,
    ]);
  });

  it('shares that cap between revisions', () => {
    const revision = (app, cpu) => replicas(app, 2, { cpu, labels: { app: 'web' }, ...spread(HOST, 'web') });
    expect(podCounts(plan([revision('old', '100m'), revision('new', '200m')]))).toEqual([1, 1, 1, 1]);
  });

  it('does not put that cap on pods that never asked for it', () => {
    const packing = plan([pod('odd', spread(HOST, 'web')), replicas('web', 20, { cpu: '100m' })]);
    expect(costOf(packing)).toBe(2);
  });

  it('that counts other pods holds even if they are bound first', () => {
    const packing = plan([
      pod('odd', { cpu: '3', ...spread(ZONE, 'web', { minDomains: 3 }) }),
      replicas('web', 3, { nodeSelector: inZone('a') }),
    ]);
    expect(zonesOf(launchOf(packing, 'odd'))).toBe('b');
  });

  it('meets a zone spread and a host spread at once', () => {
    const both = { topologySpreadConstraints: [spreadOver(ZONE, 'web'), spreadOver(HOST, 'web')] };
    const packing = plan([replicas('web', 6, both)]);
    expect(packing.launches.map(zonesOf).sort().join('')).toBe('aabbcc');
  });

  it("counts a StatefulSet's replicas together, wherever their volumes are", () => {
    const set = [...'aab'].map((letter, index) => [
      boundVolume(`data-${index}`, letter),
      pod(`db-${index}`, { ...spread(ZONE, 'db'), ...mounts(`data-${index}`) }),
    ]);
    expect(countsByZone(plan([set]), 'db')).toEqual({ a: 2, b: 1 });
  });
});

describe('a launch that would add a domain', () => {
  const web = [pool('narrow', { requirements: [oneOf(ZONE, zone('a'))] }), replicas('web', 3, spread(ZONE, 'web'))];
  const wide = pool('wide', { labels: { team: 'ml' }, template: { taints: [{ key: 'ml', effect: 'NoSchedule' }] } });
  const train = (selector) =>
    pod('train', { nodeSelector: { team: 'ml', ...selector }, tolerations: [{ operator: 'Exists' }] });

  it('is kept out of it', () => {
    const packing = plan([web, wide, train()]);
    expect(refused(packing)).toEqual([]);
    expect(zonesOf(launchOf(packing, 'train'))).toBe('a');
  });

  it('is kept out even of one that the spread had expected, when a limit left that one unopened', () => {
    const pools = [
      pool('narrow', { requirements: [oneOf(ZONE, zone('a'))] }),
      pool('capped', { limits: { cpu: '2' } }),
    ];
    const only = (name) => ({ nodeSelector: { 'karpenter.sh/nodepool': name } });
    const vip = pod('vip', { cpu: '2', priority: 9, ...only('capped') });
    const packing = plan([pools, vip, replicas('web', 9, { cpu: '2', ...spread(ZONE, 'web') })]);
    expect(countsByZone(packing, 'web').a).toBeGreaterThan(1);
    expect(zonesOf(launchOf(packing, 'vip'))).toBe('a');
  });

  it('or, if it must go there, buys nothing for the pods that it strands', () => {
    const packing = plan([web, wide, train(inZone('b'))]);
    expect(countsByZone(packing, 'web')).toEqual({ a: 1 });
    expect(refused(packing)).toEqual(['web-1', 'web-2']);
  });
});

describe('anti-affinity', () => {
  it('gives each replica a host, which other pods fill', () => {
    const packing = plan([
      replicas('web', 3, { cpu: '1', ...awayFrom(term(HOST, 'web')) }),
      replicas('api', 3, { cpu: '1' }),
    ]);
    expect(podCounts(packing)).toEqual([2, 2, 2]);
  });

  it('keeps away a pod that has no rule of its own', () => {
    expect(podCounts(plan([pod('web', awayFrom(term(HOST, 'db'))), pod('db')]))).toEqual([1, 1]);
    const { launches } = plan([pod('web', awayFrom(term(ZONE, 'db'))), pod('db')]);
    expect(launches.map(zonesOf).sort()).toEqual(['a', 'b']);
  });

  it('gives each replica a zone, while there are zones', () => {
    const packing = plan([replicas('web', 4, awayFrom(term(ZONE, 'web')))]);
    expect(countsByZone(packing, 'web')).toEqual({ a: 1, b: 1, c: 1 });
    expect(describeRefusals(packing.unschedulable[0].refusals)[0]).toMatch(/anti-affinity finds a matching pod/);
  });

  it('of a running pod keeps launches out of its zone', () => {
    const db = pod('db', { nodeName: 'a', ...awayFrom(term(ZONE, 'web')) });
    expect(zonesOf(plan([fullNode('a', 'a'), db, pod('web')]).launches[0])).not.toContain('a');
  });

  it("avoids the types that a DaemonSet's pod would be on", () => {
    const agent = daemonSet('agent', { nodeSelector: { [TYPE]: 'small' } });
    expect(typesBought(plan([agent, pod('web', awayFrom(term(HOST, 'agent')))]))).toEqual(['medium']);
  });
});

describe('affinity', () => {
  it('follows a running pod to its zone', () => {
    const packing = plan([fullNode('c', 'c'), pod('db', { nodeName: 'c' }), pod('web', near(term(ZONE, 'db')))]);
    expect(countsByZone(packing, 'web')).toEqual({ c: 1 });
  });

  it('follows a pending one', () => {
    const packing = plan([
      pod('db', { nodeSelector: inZone('b') }),
      replicas('web', 3, { cpu: '7', ...near(term(ZONE, 'db')) }),
    ]);
    expect(countsByZone(packing, 'web')).toEqual({ b: 3 });
  });

  it('keeps replicas in one zone', () => {
    expect(countsByZone(plan([replicas('web', 5, { cpu: '7', ...near(term(ZONE, 'web')) })]), 'web')).toEqual({ a: 5 });
  });

  it('keeps replicas on one host, as many as it holds', () => {
    const packing = plan([replicas('web', 10, { cpu: '1', ...near(term(HOST, 'web')) })]);
    expect(podCounts(packing)).toEqual([8]);
    expect(describeRefusals(packing.unschedulable[0].refusals)[0]).toMatch(/pod affinity .* room for both/);
  });

  it('pairs each replica with a cache', () => {
    const affinity = { ...near(term(HOST, 'cache')).affinity, ...awayFrom(term(HOST, 'web')).affinity };
    const { launches } = plan([
      replicas('web', 3, { cpu: '3', affinity }),
      replicas('cache', 3, spread(ZONE, 'cache')),
    ]);
    const apps = launches.map(({ pods }) => names(pods).map((name) => name.split('-')[0]));
    expect(apps).toEqual(Array(3).fill(['cache', 'web']));
  });

  it("is met by a DaemonSet's pod", () => {
    const agent = daemonSet('agent', { nodeSelector: { [TYPE]: 'medium' } });
    expect(typesBought(plan([agent, pod('web', near(term(HOST, 'agent')))]))).toEqual(['medium']);
  });

  it('buys nothing when the other pod is nowhere, or cannot run', () => {
    expect(plan([pod('web', near(term(ZONE, 'db')))]).launches).toEqual([]);
    expect(plan([pod('web', near(term(ZONE, 'db'))), pod('db', { cpu: '99' })]).launches).toEqual([]);
  });
});

describe('on new nodes', () => {
  it('a host port is used once', () => {
    expect(podCounts(plan([replicas('web', 2, hostPort(80)), pod('api', hostPort(80))]))).toEqual([1, 1, 1]);
    expect(podCounts(plan([pod('web', hostPort(80)), pod('dns', hostPort(80, { protocol: 'UDP' }))]))).toEqual([2]);
  });

  it('volume slots run out', () => {
    const set = [0, 1, 2, 3].map((index) => [
      claim(`data-${index}`, { storageClassName: 'gp3' }),
      pod(`db-${index}`, { cpu: '100m', ...mounts(`data-${index}`) }),
    ]);
    expect(podCounts(plan([storageClass('gp3'), set]))).toEqual([2, 2]);
  });

  it("a volume may name its zone by the EBS driver's label", () => {
    const volume = boundVolume('data', 'c', {}, 'topology.ebs.csi.aws.com/zone');
    expect(plan([volume, pod('db', mounts('data'))]).launches.map(zonesOf)).toEqual(['c']);
  });

  it('a ReadWriteOncePod claim gets one pod', () => {
    const volume = boundVolume('data', 'a', { accessModes: ['ReadWriteOncePod'] });
    expect(refused(plan([volume, replicas('db', 2, mounts('data'))]))).toEqual(['db-1']);
  });
});
