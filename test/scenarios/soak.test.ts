import { expect, it } from 'vitest';
import { NODE_POOLS, PODS } from '../../functions/adapters/kube/kinds.ts';
import { soak } from '../../sandbox/scenarios/opt-in-disruption.ts';
import { play } from '../../sandbox/scenarios/scenario.ts';
import { simulate } from '../../sandbox/simulate.ts';
import { problemsOf } from '../../sandbox/world/report.ts';
import { eventsOf, startFleet } from './fleet.ts';

const release = (world, name) =>
  world.patch(NODE_POOLS, 'general', { spec: { template: { metadata: { labels: { release: name } } } } });
const nodesOf = (world, name) => world.nodes().filter(({ metadata }) => metadata.labels.release === name);

it('soaks one node before the rest under seeded faults', async () => {
  expect(problemsOf(await play(soak, 1))).toEqual([]);
});

it('halts on a restart, stays halted without its ledger, resumes on request, and soaks the next change again', async () => {
  await simulate({
    instanceTypes: /^m6i\.large$/,
    bootSeconds: [5, 10],
    async run(world) {
      const disruption = { consolidateAfter: 'Never', budgets: [{ nodes: '100%' }] };
      await startFleet(world, { pool: { disruption, annotations: { 'dovetail/soak': '4m' } } });
      await release(world, 'b');
      const canary = await world.until(() =>
        world.readyPods('web').find(({ spec }) => spec.nodeName === nodesOf(world, 'b')[0]?.metadata.name),
      );
      await world.wait('150s');
      const lastState = { terminated: { finishedAt: new Date(world.now()).toISOString() } };
      const containerStatuses = [{ ...canary.status.containerStatuses[0], restartCount: 1, lastState }];
      await world.patch(PODS, `default/${canary.metadata.name}`, { status: { containerStatuses } }, 'status');
      await world.wait('2m');
      world.crash('plan');
      await world.wait('5m');
      expect(nodesOf(world, 'b')).toHaveLength(1);
      expect(eventsOf(world, 'RolloutHalted')[0]).toMatch(/soak failed: pod default\/web-\S+ on node \S+ restarted/);
      expect(world.journal.metrics.get('Halts').last).toBe(1);

      await world.delete({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'ledger', namespace: 'dovetail' } });
      await world.wait('5m');
      expect([nodesOf(world, 'b').length, world.journal.metrics.get('Halts').last]).toEqual([1, 1]);

      await world.patch(NODE_POOLS, 'general', { metadata: { annotations: { 'dovetail/soak': '5m' } } });
      await world.until(() => nodesOf(world, 'b').length === 3 && world.nodes().length === 3, '8m');

      expect(world.objects(NODE_POOLS)[0].status.conditions.map(({ type }) => type)).not.toContain('RolloutHalted');

      await release(world, 'c');
      await world.wait('5m');
      expect(nodesOf(world, 'c')).toHaveLength(1);
    },
  });
});
