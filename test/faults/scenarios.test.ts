import { expect, it } from 'vitest';
import { createPlanHandler } from '../../functions/plan/handler.ts';
import { crashPoints } from '../../sandbox/scenarios/crash-points.ts';
import {
  apiServerAway,
  etcdRestore,
  halfOfSpot,
  watcherDead,
  zoneWithoutCapacity,
} from '../../sandbox/scenarios/outages.ts';
import { play } from '../../sandbox/scenarios/scenario.ts';
import { seededFaults } from '../../sandbox/scenarios/seeded-faults.ts';
import { spotStorm } from '../../sandbox/scenarios/spot-storm.ts';
import { problemsOf } from '../../sandbox/world/report.ts';
import { throughKube } from './world.ts';

/** In a fleet this small and a run this short, one node's overlap with its replacement is most of the 1.2%. */
const STORM = { nodes: 10, hours: 0.3 };

it.each(Object.entries({ halfOfSpot, zoneWithoutCapacity, apiServerAway, watcherDead, etcdRestore }))(
  'keeps every promise and bound in a small %s',
  async (_, scenario) => {
    const report = await play(scenario(6), 1);
    expect(problemsOf(report)).toEqual([]);
    expect(report.measurements).not.toEqual([]);
  },
);

it.each([true, false])(
  'ends a small Spot storm where the calm run does, with consolidation %s',
  async (consolidates) => {
    const report = await play(spotStorm({ ...STORM, consolidates }), 1);
    expect(problemsOf(report)).toEqual([]);
    expect(report).toMatchObject({ nodes: 10, podsRunning: 30 });
    expect(report.measurements[0]).toMatchObject({ name: 'Interruptions', value: 1 });
  },
);

it('catches a planner that replaces a node under notice twice', async () => {
  // While a node is under notice, this planner overlooks the first claim that was bought for its pods.
  const plan = throughKube(createPlanHandler, async (request, send) => {
    const response = await send(request);
    const claims = request.path.includes('/nodeclaims?') ? response.body.items : [];
    if (!claims.some(({ metadata }) => metadata.annotations['dovetail/interrupted-at'])) return response;
    const booting = claims.filter(({ status }) => !status?.nodeName);
    return {
      ...response,
      body: { ...response.body, items: claims.filter((claim) => booting.length > 1 || claim !== booting[0]) },
    };
  });
  const scenario = { ...spotStorm({ ...STORM, consolidates: false }), bootSeconds: [65, 70], handlers: { plan } };
  const problems = problemsOf(await play(scenario, 1)).join('\n');
  expect(problems).toMatch(/Promise 1 was broken: Claim \S+ brings the pods planned/);
  expect(problems).toMatch(/Final capacity.* is 10, above 1.2/);
  expect(problems).toMatch(/Most vCPUs bought for one lost is 2/);
});

it.each(['crashBefore', 'crashAfter'])('survives a %s at every distinct write', async (fault) => {
  const injectedInto = new Set();
  expect(problemsOf(await play(crashPoints(fault, injectedInto), 1))).toEqual([]);
  const operations = [
    'CreateFleet',
    'TerminateInstances',
    'StartExecution',
    'pods/binding',
    'pods/eviction',
    'interrupted-at',
    'DisruptionReason',
  ];
  expect(operations.filter((operation) => ![...injectedInto].some((kind) => kind.includes(operation)))).toEqual([]);
});

it.each([1, 2])('keeps every promise in: dovetail simulate faults --seed %i', async (seed) => {
  expect(problemsOf(await play(seededFaults('full'), seed))).toEqual([]);
});
