import { describe, expect, it } from 'vitest';
import { LEASES } from '../../functions/adapters/kube/kinds.ts';
import { deployment, NODE_CLASS, nodePool } from '../../sandbox/scenarios/manifests.ts';
import { ONE_SIZE_TYPES } from '../../sandbox/scenarios/steady-fleet.ts';
import { simulate } from '../../sandbox/simulate.ts';
import { cordonOf } from '../../shared/model/claim-records.ts';
import { timeBindings } from '../bench/bill/latency.ts';

/** Launches two nodes, and gives the simulated seconds from Ready to each binding. */
async function launch(options, check = () => {}) {
  let seconds = [];
  await simulate({
    instanceTypes: ONE_SIZE_TYPES,
    ...options,
    async run(world) {
      seconds = timeBindings(world);
      await world.apply(NODE_CLASS, nodePool(['on-demand']), deployment('web', 6, '1200m', '1Gi'));
      await world.until(() => world.readyPods('web').length === 6);
      await check(world);
      await world.until(() => world.executions('launch').every(({ status }) => status === 'SUCCEEDED'), '30s');
      expect(world.instances()).toHaveLength(2);
      for (const { transitions } of world.executions('launch')) expect(transitions).toBeLessThan(32);
    },
  });
  expect(seconds).toHaveLength(6);
  return seconds;
}

describe('a node that arrives', () => {
  it("gets its pods and is uncordoned before its workflow's next poll", async () => {
    const seconds = await launch({}, (world) => world.until(() => !world.nodes().some(cordonOf), '2s'));
    expect(Math.max(...seconds)).toBeLessThan(1.5);
  });

  it('is polled rarely while a long round of binding goes on, and stays cordoned', () =>
    simulate({
      instanceTypes: ONE_SIZE_TYPES,
      bootSeconds: [8, 10],
      async run(world) {
        const renewTime = new Date(world.now()).toISOString().replace('Z', '000Z');
        const spec = { holderIdentity: 'another', leaseDurationSeconds: 400, renewTime };
        await world.kube.create(LEASES, { metadata: { name: 'seater', namespace: 'dovetail' }, spec });
        await world.apply(NODE_CLASS, nodePool(['on-demand']), deployment('web', 1, '1200m', '1Gi'));
        await world.wait('100s');
        expect(world.nodes().filter(cordonOf)).toHaveLength(1);
        // A poll takes three transitions.
        expect(world.executions('launch')[0].transitions).toBeLessThan(45);
        await world.wait('280s');
        expect(world.nodes().filter(cordonOf)).toHaveLength(1);
        await world.until(() => world.readyPods('web').length === 1, '1m');
      },
    }));

  it('gets its pods from its workflow when no watcher runs', async () => {
    const seconds = await launch({ handlers: { watch: () => async () => {} } });
    expect(Math.max(...seconds)).toBeLessThan(14);
  });
});
