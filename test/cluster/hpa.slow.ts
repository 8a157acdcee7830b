import { expect, it, onTestFinished } from 'vitest';
import { kind, NODE_POOLS } from '../../functions/adapters/kube/kinds.ts';
import { DEPLOYMENTS } from '../../sandbox/cluster/kinds/types.ts';
import { startRealWorld } from '../../sandbox/real-world.ts';
import { deployment } from '../builders.ts';
import { idsOf, startFleet } from '../scenarios/fleet.ts';
import { serveMetrics } from './metrics-api.ts';

const AUTOSCALERS = kind('autoscaling/v2', 'HorizontalPodAutoscaler', 'horizontalpodautoscalers');
const PODS = { cpu: '100m', memory: '100Mi' };
/** Each app's metric, and a pod's percentage of the target when so many are Ready. */
const APPS = {
  web: ['cpu', (ready) => 80 / ready],
  small: ['memory', () => 40],
  large: ['memory', () => 80],
  steady: ['memory', () => 100],
};
const NAMES = Object.keys(APPS);

function autoscaler(name) {
  const resource = { name: APPS[name][0], target: { type: 'Utilization', averageUtilization: 100 } };
  const spec = {
    scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name },
    maxReplicas: 5,
    behavior: { scaleDown: { stabilizationWindowSeconds: 0 } },
    metrics: [{ type: 'Resource', resource }],
  };
  return { metadata: { name, namespace: 'default' }, spec };
}

it('surges beside an HPA, which adds replicas only where two pods use more than the target for one', async () => {
  const world = await startRealWorld();
  const ticker = setInterval(() => world.parts.stack.bus.tickAll(), 10_000);
  const stopMetrics = await serveMetrics(world, ({ metadata: { labels } }) => {
    const amount = Math.round(APPS[labels.app][1](Math.max(1, world.readyPods(labels.app).length)));
    return { cpu: `${amount}m`, memory: `${amount}Mi` };
  });
  onTestFinished(() => {
    clearInterval(ticker);
    stopMetrics();
    return world.stop();
  });
  await startFleet(world, { replicas: 1, pods: PODS, also: NAMES.slice(1).map((name) => deployment(name, 1, PODS)) });
  for (const name of NAMES) {
    // The two pods then overlap for longer than the controller's period.
    await world.patch(DEPLOYMENTS, `default/${name}`, { spec: { minReadySeconds: 16 } });
    await world.kube.create(AUTOSCALERS, autoscaler(name));
  }
  await world.until(() => world.readyPods().length === NAMES.length);
  const [old] = idsOf(world);
  const down = new Set();
  world.parts.cache.onChange(() => {
    for (const name of NAMES) if (world.readyPods(name).length === 0) down.add(name);
  });

  await world.patch(NODE_POOLS, 'general', { spec: { template: { metadata: { labels: { release: 'next' } } } } });
  await world.until(() => !idsOf(world).includes(old), '5m');
  await world.wait('20s');

  const statuses = Object.fromEntries(
    (await world.kube.list(AUTOSCALERS)).map((each) => [each.metadata.name, each.status]),
  );
  expect(NAMES.map((name) => statuses[name].currentMetrics[0].resource.current.averageUtilization)).toEqual([
    80, 40, 80, 100,
  ]);
  expect(['web', 'small', 'steady'].map((name) => statuses[name].lastScaleTime)).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
  expect(world.readyPods('large').length).toBeOneOf([2, 3]);
  expect([
    ...down,
    ...world.executions('disrupt').filter(({ status }) => status === 'FAILED'),
    ...world.violations(),
    ...world.journal.errors,
  ]).toEqual([]);
});
