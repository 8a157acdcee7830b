import { expect, it } from 'vitest';
import { NODE_CLAIMS } from '../../functions/adapters/kube/kinds.ts';
import { simulate } from '../../sandbox/simulate.ts';
import { conditionOf } from '../../shared/model/conditions.ts';
import { disruptionBudget } from '../builders.ts';
import { startFleet } from './fleet.ts';

it('launches nothing and only asks after a PDB while that blocks a drain, and goes on when it yields', async () => {
  await simulate({
    instanceTypes: /^m6i\.large$/,
    bootSeconds: [5, 10],
    policy: { surgePods: false },
    async run(world) {
      const budget = disruptionBudget('web', { minAvailable: 1 });
      await startFleet(world, { replicas: 1, also: [budget] });
      const [claim] = world.claims();
      await world.kube.delete(NODE_CLAIMS, claim);
      await world.wait('1m');
      const tries = () => world.journal.calls.get('steps kube create pods/eviction');
      const before = tries();
      await world.wait('1m');
      const draining = world.claims().find(({ metadata }) => metadata.uid === claim.metadata.uid);
      expect([tries() - before, conditionOf(draining, 'Drained').message]).toEqual([
        0,
        expect.stringMatching(/web allows none/),
      ]);
      expect(world.account.instances()).toHaveLength(1);
      await world.delete(budget);
      await world.until(() => world.evictions.length === 1, '40s');
    },
  });
});
