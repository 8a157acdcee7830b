// kube-scheduler, the planner's filter and the sandbox's scheduler must agree on whether a pod fits a node.
// DOVETAIL_SEED gives other cases.
import { beforeAll, describe, expect, it } from 'vitest';
import { startRealCluster } from '../../sandbox/cluster/real.ts';
import { whyNot } from '../../sandbox/scheduler/filters.ts';
import { builtInCatalog } from '../../shared/catalog/built-in.ts';
import { Filter } from '../../shared/scheduling/filter.ts';
import { buildSnapshot } from '../../shared/snapshot/build.ts';
import { NOW } from '../builders.ts';
import { generateCases } from './differential/cases.ts';
import { CLUSTER_RULES } from './differential/cluster-rules.ts';
import { NODE_RULES } from './differential/node-rules.ts';
import { askScheduler, clientOf, createObjects } from './differential/real-scheduler.ts';

const RULES = { ...NODE_RULES, ...CLUSTER_RULES };
const PER_RULE = 24;
const FEWEST_OF_EACH_ANSWER = 7;

const cases = generateCases(RULES, PER_RULE, Number(process.env.DOVETAIL_SEED ?? 1));
let results = [];

async function tryOnRealCluster() {
  const cluster = await startRealCluster({ authenticate: () => undefined });
  try {
    const kube = clientOf(cluster);
    return { objects: await createObjects(kube, cases), answers: await askScheduler(kube, cases) };
  } finally {
    await cluster.stop();
  }
}

beforeAll(async () => {
  const { objects, answers } = await tryOnRealCluster();
  const snapshot = buildSnapshot({ objects, catalog: builtInCatalog(), nowMs: NOW });
  const filter = new Filter(snapshot);
  results = cases.map(({ id, rule, target, pod: written }) => {
    const machine = snapshot.machines.find(({ name }) => name === target.metadata.name);
    const { pod, refusal } = answers.get(id);
    // Files give pods as they were written, without the API server's defaults.
    const ours = [pod, JSON.parse(JSON.stringify(written))].flatMap((each) => [
      filter.misfit(each, machine),
      whyNot(each, machine.node, objects),
    ]);
    return { id, rule, refusal, ours };
  });
});

describe.each(Object.keys(RULES))('%s', (rule) => {
  const own = () => results.filter((result) => result.rule === rule);

  it('gets the same answer from all three', () => {
    const disputed = own().filter(({ refusal, ours }) => ours.some((misfit) => Boolean(misfit) !== Boolean(refusal)));
    expect(disputed).toEqual([]);
  });

  it('is often met and often not', () => {
    const refused = own().filter(({ refusal }) => refusal).length;
    expect(Math.min(refused, PER_RULE - refused)).toBeGreaterThanOrEqual(FEWEST_OF_EACH_ANSWER);
  });
});
