// A fleet of a known size under flat load, for scenarios that measure what a failure costs.
import { sumOf } from '../../shared/model/collections.ts';
import { LABEL } from '../../shared/model/names.ts';
import type { FakeInstance } from '../aws/instances.ts';
import type { SimulatedWorld } from '../simulate.ts';
import { deployment, NODE_CLASS, nodePool } from './manifests.ts';
import { everyPodReady } from './scenario.ts';

/** These types are all of one size, so the load decides the number of nodes, and they span many Spot pools. */
export const ONE_SIZE_TYPES = /^[cmr][67][ia]\.xlarge$/;
const PODS_PER_NODE = 3;
const SPOT_SHARE = 0.6;
const NODES_PER_WORKLOAD = 10;

/** A Deployment whose pods fill `nodes` nodes of the pool "spot" or "on-demand". */
export function workload(name: string, nodes: number, pool: string): ReturnType<typeof deployment> {
  return deployment(name, nodes * PODS_PER_NODE, '1200m', '2Gi', { [LABEL.nodePool]: pool });
}

export async function startSteadyFleet(world: SimulatedWorld, nodes: number, consolidates = true): Promise<void> {
  const disruption = { consolidateAfter: consolidates ? '1m' : 'Never', budgets: [{ nodes: '10%' }] };
  const spot = Math.round(nodes * SPOT_SHARE);
  const workloadsOf = (pool: string, count: number): ReturnType<typeof workload>[] =>
    Array.from({ length: Math.ceil(count / NODES_PER_WORKLOAD) }, (_, index) =>
      workload(`${pool}-${index}`, Math.min(NODES_PER_WORKLOAD, count - index * NODES_PER_WORKLOAD), pool),
    );
  await world.apply(
    NODE_CLASS,
    nodePool(['spot', 'on-demand'], { name: 'spot', limits: {}, disruption }),
    nodePool(['on-demand'], { name: 'on-demand', limits: {}, disruption }),
    workloadsOf('spot', spot),
    workloadsOf('on-demand', nodes - spot),
  );
  await everyPodReady(world);
  await world.settle({ quiet: '30s' });
}

export function spotInstances(world: SimulatedWorld): FakeInstance[] {
  return world.instances().filter((one) => one.capacityType === 'spot' && one.interruptedAtMs === undefined);
}

export function vcpusOf(instances: readonly FakeInstance[]): number {
  return sumOf(instances, ({ launch }) => launch.hardware.vcpus);
}

export function launchedSince(world: SimulatedWorld, sinceMs: number): FakeInstance[] {
  return world.account.instances().filter(({ launchedAtMs }) => launchedAtMs >= sinceMs);
}
