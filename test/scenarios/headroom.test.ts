import { expect, it } from 'vitest';
import { CAPACITY_BUFFERS, NODE_POOLS } from '../../functions/adapters/kube/kinds.ts';
import { createPlanHandler } from '../../functions/plan/handler.ts';
import { capacityBuffer, staticPool } from '../../sandbox/scenarios/headroom.ts';
import { play } from '../../sandbox/scenarios/scenario.ts';
import { observe } from '../../sandbox/simulate.ts';
import { problemsOf } from '../../sandbox/world/report.ts';
import { conditionOf } from '../../shared/model/conditions.ts';
import { deployment, nodeClass, nodePool } from '../builders.ts';
import { inWorld, SPOT, throughKube } from '../faults/world.ts';
import { FEW_TYPES, FILLS_A_NODE, idsOf, isInService, SMALL_NODES, startFleet, track } from './fleet.ts';

const BUFFER = {
  apiVersion: CAPACITY_BUFFERS.apiVersion,
  kind: 'CapacityBuffer',
  metadata: { name: 'web', namespace: 'default' },
  spec: { scalableRef: { apiGroup: 'apps', kind: 'Deployment', name: 'web' }, replicas: 1 },
};
const provisioning = (world) => conditionOf(world.objects(CAPACITY_BUFFERS)[0], 'Provisioning')?.reason;

it.each(Object.entries({ staticPool, capacityBuffer }))(
  'keeps every promise in %s, under faults',
  async (_, scenario) => {
    const report = await play(scenario, 1);
    expect(problemsOf(report)).toEqual([]);
    expect(report.world.faults.injected).not.toEqual([]);
  },
);

it(
  "replaces each of a static pool's nodes once, and first",
  inWorld(async (world) => {
    await startFleet(world, {
      replicas: 1,
      pool: { replicas: 2, requirements: SPOT, disruption: { consolidateAfter: '0s', budgets: [{ nodes: '1' }] } },
    });
    const instances = track(world, () => world.instances().length);
    world.account.interrupt(world.instances()[0].id);
    await world.until(
      () => world.account.instances().length === 3 && world.claims().length === 2 && isInService(world),
    );
    const before = idsOf(world);
    await world.patch(NODE_POOLS, 'general', { spec: { template: { metadata: { labels: { release: 'next' } } } } });
    await world.until(() => !idsOf(world).some((id) => before.includes(id)));
    await world.settle({ quiet: '10s' });
    expect([instances, world.account.instances().length]).toEqual([{ least: 2, most: 3 }, 5]);
  }),
);

it(
  'renews the expired nodes of a full static pool at its limit, one at a time',
  inWorld(async (world) => {
    await startFleet(world, {
      replicas: 2,
      pool: { replicas: 2, limits: { nodes: 2 }, template: { expireAfter: '5m' } },
    });
    const before = idsOf(world);
    const ready = track(world, () => world.readyPods('web').length);
    await world.until(() => !idsOf(world).some((id) => before.includes(id)) && world.readyPods('web').length === 2);
    expect([ready.least, world.account.instances().length]).toEqual([1, 4]);
  }),
);

it(
  'gives up a node of headroom to a pod that needs its share of the limit',
  inWorld(async (world) => {
    const requirements = [SMALL_NODES[0]];
    await world.apply(
      nodeClass(),
      nodePool({ requirements, limits: { cpu: '4' } }),
      deployment('web', 0, FILLS_A_NODE),
      BUFFER,
    );
    await world.until(() => provisioning(world) === 'FitsExistingCapacity');
    await world.apply(deployment('report', 1, { cpu: '3' }));
    await world.until(() => world.readyPods('report').length === 1);
    await world.settle({ quiet: '70s' });
    expect([world.account.instances().length, provisioning(world)]).toEqual([2, 'RequiresNewCapacity']);
  }),
);

it.each([
  ['replica', [nodePool({ replicas: 1 })], /to 2 of 1 replicas/],
  ['buffer pod', [nodePool(), deployment('web', 0), BUFFER], /to 2 of 1 buffer pods/],
])('catches a planner that buys a %s twice', async (_, objects, complaint) => {
  const plan = throughKube(createPlanHandler, async (request, send) => {
    const response = await send(request);
    return request.path.includes('/nodeclaims?') ? { ...response, body: { ...response.body, items: [] } } : response;
  });
  const { violations } = await observe({
    instanceTypes: FEW_TYPES,
    bootSeconds: [300, 300],
    handlers: { plan },
    async run(world) {
      await world.apply(nodeClass(), objects);
      await world.until(() => world.claims().length >= 2);
    },
  });
  expect(violations).toContainEqual(expect.objectContaining({ promise: 1, message: expect.stringMatching(complaint) }));
});
