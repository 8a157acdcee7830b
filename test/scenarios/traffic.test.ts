import { expect, it } from 'vitest';
import { DISRUPTION_BUDGETS, NODE_CLAIMS, NODE_POOLS, NODES, PODS } from '../../functions/adapters/kube/kinds.ts';
import { isInstanceTarget } from '../../sandbox/promises/traffic.ts';
import { observe, simulate } from '../../sandbox/simulate.ts';
import { daemonSet, disruptionBudget, oneOf } from '../builders.ts';
import { idsOf, startFleet, TYPE, taintedNodes, track } from './fleet.ts';

const OPTIONS = { instanceTypes: /^m6i\.large$/, bootSeconds: [20, 25] };
const service = (spec = {}, annotations = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: 'web', namespace: 'default', annotations },
  spec: { type: 'NodePort', selector: { app: 'web' }, ports: [{ port: 80 }], ...spec },
});
const LOCAL = service({ externalTrafficPolicy: 'Local' });
const drift = (world) =>
  world.patch(NODE_POOLS, 'general', { spec: { template: { metadata: { labels: { release: 'next' } } } } });
const targetsOf = (world) =>
  world
    .nodes()
    .filter(isInstanceTarget)
    .map(({ metadata }) => metadata.name);
/** Under externalTrafficPolicy: Local, a pod is reached only through its own node. */
const reachablePods = (world) => world.readyPods('web').filter(({ spec }) => targetsOf(world).includes(spec.nodeName));

/** The seconds from when the node stops being a target until its instance is terminated. */
async function secondsToDrain(world, node, instance) {
  await world.until(() => !targetsOf(world).includes(node));
  const droppedAtMs = world.now();
  await world.until(() => !idsOf(world).includes(instance));
  return (world.now() - droppedAtMs) / 1000;
}
const firstOf = (world) => [world.nodes()[0].metadata.name, idsOf(world)[0]];

it('keeps the only node a target until another has long been one, and its DaemonSets until connections drain', async () => {
  await simulate({
    ...OPTIONS,
    async run(world) {
      await startFleet(world, { replicas: 1, also: [LOCAL, daemonSet('proxy', { cpu: '10m' })] });
      const [node, instance] = firstOf(world);
      const reachable = track(world, () => reachablePods(world).length);
      await drift(world);
      await world.until(() => targetsOf(world).length === 2);
      await world.wait('110s');
      expect([targetsOf(world).length, taintedNodes(world).length]).toEqual([2, 1]);
      const draining = secondsToDrain(world, node, instance);
      await world.wait('5m');
      expect(world.readyPods('proxy')).toHaveLength(2);
      expect(await draining).toBeGreaterThanOrEqual(299);
      expect(reachable.least).toBe(1);
    },
  });
});

it('keeps a node a target for as long as its drain is held up', async () => {
  await simulate({
    ...OPTIONS,
    async run(world) {
      await startFleet(world, { replicas: 1, also: [LOCAL, disruptionBudget('web', { maxUnavailable: 0 })] });
      await world.patch(PODS, `default/${world.pods('web')[0].metadata.name}`, {
        metadata: { annotations: { 'dovetail/surge': 'false' } },
      });
      const [node] = firstOf(world);
      await world.kube.delete(NODE_CLAIMS, world.claims()[0]);
      await world.wait('12m');
      expect(reachablePods(world).map(({ spec }) => spec.nodeName)).toEqual([node]);
      await world.kube.delete(DISRUPTION_BUDGETS, world.objects(DISRUPTION_BUDGETS)[0]);
      await world.until(() => !targetsOf(world).includes(node), '2m');
    },
  });
});

it.each([
  ['no Service', [], undefined, 0],
  ['a ClusterIP Service', [service({ type: 'ClusterIP' })], undefined, 0],
  [
    'a load balancer with IP targets',
    [service({ type: 'LoadBalancer' }, { 'service.beta.kubernetes.io/aws-load-balancer-nlb-target-type': 'ip' })],
    undefined,
    0,
  ],
  ['a load balancer with instance targets', [service({ type: 'LoadBalancer' })], undefined, 300],
  ["a pool's shorter time", [service()], '40s', 40],
  ["a pool's time, and no Service", [], '40s', 40],
])("gives an empty node's connections their time, with %s", async (_, also, drain, seconds) => {
  await simulate({
    ...OPTIONS,
    async run(world) {
      await startFleet(world, { replicas: 1, also });
      await world.patch(NODE_POOLS, 'general', { metadata: { annotations: { 'dovetail/connection-drain': drain } } });
      await world.scale('web', 0);
      expect(Math.abs((await secondsToDrain(world, ...firstOf(world))) - seconds)).toBeLessThan(5);
    },
  });
});

it.each([
  ['at once when other nodes can carry its traffic', service(), [0, 15]],
  ['only at the last when its pods are reached through it alone', LOCAL, [70, 85]],
])('takes a reclaimed node out %s', async (_, also, [least, most]) => {
  await simulate({
    ...OPTIONS,
    async run(world) {
      const requirements = [oneOf('karpenter.sh/capacity-type', 'spot'), oneOf(TYPE, 'm6i.large')];
      const budget = disruptionBudget('web', { maxUnavailable: 0 });
      await startFleet(world, { replicas: 2, pool: { requirements }, also: [also, budget] });
      await world.wait('3m');
      const { metadata, spec } = world.nodes()[0];
      const noticedAtMs = world.now();
      world.account.interrupt(spec.providerID.split('/').at(-1));
      await world.until(() => !targetsOf(world).includes(metadata.name));
      expect((world.now() - noticedAtMs) / 1000).toSatisfy((seconds) => seconds >= least && seconds <= most);
    },
  });
});

it("reports a move that sets Karpenter's taint while pods serve", async () => {
  const { violations } = await observe({
    ...OPTIONS,
    async run(world) {
      await startFleet(world, { replicas: 1 });
      await drift(world);
      const { metadata, spec } = await world.until(() => taintedNodes(world)[0]);
      await world.wait('2s');
      const taints = [...spec.taints, { key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }];
      await world.patch(NODES, metadata.name, { spec: { taints } });
    },
  });
  expect(violations.map(({ message }) => message)).toEqual([expect.stringMatching(/left its load balancers while/)]);
});

it("returns to its load balancers a node that has Karpenter's taint from a move that is over", async () => {
  await simulate({
    ...OPTIONS,
    async run(world) {
      await startFleet(world, { replicas: 1 });
      const [node] = firstOf(world);
      await world.patch(NODES, node, { spec: { taints: [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }] } });
      await world.until(() => targetsOf(world).includes(node), '2m');
      expect(world.evictions).toEqual([]);
    },
  });
});
