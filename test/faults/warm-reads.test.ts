import { expect, it } from 'vitest';
import { play } from '../../sandbox/scenarios/scenario.ts';
import { seededFaults } from '../../sandbox/scenarios/seeded-faults.ts';
import { problemsOf } from '../../sandbox/world/report.ts';

it('keeps every promise under faults when the cluster is read by resuming watches', async () => {
  const injectedInto = new Set();
  for (const seed of [2, 3]) {
    const report = await play({ ...seededFaults('small'), mostListed: 0 }, seed);
    expect(problemsOf(report), `seed ${seed}`).toEqual([]);
    for (const { target } of report.world.faults.injected) injectedInto.add(target);
  }
  for (const kind of ['nodeclaims', 'nodes', 'pods']) expect(injectedInto).toContain(`plan: watch ${kind}`);
});
