// The opt-in ways to move a node, each under the faults that the seed picks.

import { NODE_POOLS } from '../../functions/adapters/kube/kinds.ts';
import { conditionOf } from '../../shared/model/conditions.ts';
import { MINUTE_MS } from '../../shared/model/duration.ts';
import type { NodePool } from '../../shared/model/karpenter.ts';
import type { KubeObject, Labels, PodDisruptionBudget } from '../../shared/model/kube.ts';
import { ANNOTATION, LABEL } from '../../shared/model/names.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import { DEPLOYMENTS } from '../cluster/kinds/types.ts';
import type { SimulatedWorld } from '../simulate.ts';
import { deployment, NODE_CLASS, nodePool } from './manifests.ts';
import { awaitAtMost, type Scenario } from './scenario.ts';
import { driftPool, SMALL_RUN, startFaults, stopFaultsAndSettle } from './seeded-faults.ts';

/** Two such pods do not share a node of the smallest size. */
const LARGE_POD = ['1500m', '1Gi'] as const;
const SOAK_MINUTES = 4;
const FAULTY_MINUTES = 10;

export const surge: Scenario = {
  description: "A Deployment's only pod, under a PDB that allows no disruption, changes nodes and is never down.",
  ...SMALL_RUN,
  async run(world): Promise<void> {
    const labels = { app: 'web' };
    const budget: PodDisruptionBudget = {
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'web', namespace: 'default' },
      spec: { selector: { matchLabels: labels }, minAvailable: 1 },
    };
    await world.apply(NODE_CLASS, poolWith({}, '1'), deployment('web', 0, ...LARGE_POD), budget);
    const template = { metadata: { annotations: { [ANNOTATION.surge]: 'true' } } };
    await world.patch(DEPLOYMENTS, 'default/web', { spec: { replicas: 1, template } });
    await awaitAtMost(world, 5, () => world.readyPods('web').length === 1);
    let outages = 0;
    world.cluster.onChange(() => {
      if (world.readyPods('web').length === 0) outages++;
    });
    await replaceFleet(world, () => driftPool(world));
    world.measure('Changes seen with no Ready pod', outages, 0);
    world.measure('Pods at the end', world.pods('web').length, 1);
  },
};

export const soak: Scenario = {
  description: 'A pool drifts. One node goes first, and the rest once its pod has stayed healthy.',
  ...SMALL_RUN,
  async run(world): Promise<void> {
    await startWeb(world, 3, poolWith({ [ANNOTATION.soak]: `${SOAK_MINUTES}m` }, '100%'));
    const old = new Set(world.claims().map(({ metadata }) => metadata.name));
    const oldPods = new Set(world.pods('web').map(({ metadata }) => metadata.name));
    let firstReadyAtMs = Infinity;
    let mostGone = 0;
    world.cluster.onChange(() => {
      const replacement = world.readyPods('web').find(({ metadata }) => !oldPods.has(metadata.name));
      const readyAt = replacement && conditionOf(replacement, 'Ready')?.lastTransitionTime;
      if (readyAt) firstReadyAtMs = Math.min(firstReadyAtMs, Date.parse(readyAt));
      if (world.now() >= firstReadyAtMs + SOAK_MINUTES * MINUTE_MS) return;
      const staying = world.claims().filter((claim) => old.has(claim.metadata.name) && !isDeleting(claim));
      mostGone = Math.max(mostGone, old.size - staying.length);
    });
    await replaceFleet(world, () => driftPool(world));
    world.measure('Nodes gone before the soak was over', mostGone, 1);
  },
};

export const newDaemonSet: Scenario = {
  description: 'A new DaemonSet does not fit on full nodes, which are replaced one at a time.',
  ...SMALL_RUN,
  async run(world): Promise<void> {
    await startWeb(world, 2, poolWith({}, '1'));
    await replaceFleet(world, async () => {
      await world.patch(NODE_POOLS, 'general', { spec: { template: { spec: { requirements: [ON_DEMAND] } } } });
      await world.apply(daemonSet('agent', '600m'));
    });
    world.measure('Nodes without the DaemonSet', world.nodes().length - world.readyPods('agent').length, 0);
  },
};

const ON_DEMAND = { key: LABEL.capacityType, operator: 'In' as const, values: ['on-demand'] };

/** The pool launches only the smallest size, and removes only empty nodes. */
function poolWith(annotations: Labels, nodes: string): NodePool {
  const pool = nodePool(['on-demand'], {
    disruption: { consolidationPolicy: 'WhenEmpty', consolidateAfter: '30s', budgets: [{ nodes }] },
  });
  pool.metadata.annotations = annotations;
  pool.spec.template.spec.requirements = [
    ON_DEMAND,
    { key: LABEL.instanceType, operator: 'In', values: ['c6i.large'] },
  ];
  return pool;
}

function daemonSet(name: string, cpu: string): KubeObject & { spec: object } {
  const { spec, ...object } = deployment(name, 0, cpu, '64Mi');
  return { ...object, kind: 'DaemonSet', spec: { ...spec, replicas: undefined } };
}

async function startWeb(world: SimulatedWorld, replicas: number, pool: NodePool): Promise<void> {
  await world.apply(NODE_CLASS, pool, deployment('web', replicas, ...LARGE_POD));
  await awaitAtMost(world, 5, () => world.readyPods('web').length === replicas);
}

async function replaceFleet(world: SimulatedWorld, change: () => Promise<void>): Promise<void> {
  const old = world.instances();
  const left = (): number => world.instances().filter(({ id }) => old.some((each) => each.id === id)).length;
  startFaults(world);
  await change();
  await awaitAtMost(world, FAULTY_MINUTES, () => left() === 0);
  await stopFaultsAndSettle(world, () => left() === 0);
  world.measure('Faults injected', world.faults.injected.length);
  world.measure('Old nodes left', left(), 0);
}
