// Capacity that is kept ahead of demand, under the faults that the seed picks.

import { CAPACITY_BUFFERS, NODE_POOLS } from '../../functions/adapters/kube/kinds.ts';
import { isInService } from '../../shared/model/claim-records.ts';
import { isTrue } from '../../shared/model/conditions.ts';
import type { CapacityBuffer } from '../../shared/model/karpenter.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import type { SimulatedWorld } from '../simulate.ts';
import { deployment, NODE_CLASS, nodePool } from './manifests.ts';
import { awaitAtMost, type Scenario } from './scenario.ts';
import { interruptAndWait, SMALL_RUN, STEP_MINUTES, startFaults, stopFaultsAndSettle } from './seeded-faults.ts';
import { spotInstances } from './steady-fleet.ts';

const QUIET = { quiet: '10s' };

function isPoolInService(world: SimulatedWorld, nodes = world.claims().length): boolean {
  return world.claims().length === nodes && world.claims().every((claim) => isInService(claim) && !isDeleting(claim));
}

export const staticPool: Scenario = {
  ...SMALL_RUN,
  description: 'A static pool fills, is interrupted, scales down and drifts, under the faults that the seed picks.',
  async run(world): Promise<void> {
    startFaults(world);
    const pool = nodePool(['spot', 'on-demand'], { name: 'fixed', replicas: 3, limits: { nodes: 4 } });
    await world.apply(NODE_CLASS, pool, deployment('web', 2, '700m', '1Gi'));
    await awaitAtMost(world, STEP_MINUTES, () => isPoolInService(world, 3));
    await interruptAndWait(world, spotInstances(world)[0]);
    await world.patch(NODE_POOLS, 'fixed', {
      spec: { replicas: 2, template: { metadata: { labels: { release: 'next' } } } },
    });
    const outdated = (): number => world.claims().filter(({ metadata }) => metadata.labels?.release !== 'next').length;
    await awaitAtMost(world, STEP_MINUTES, () => outdated() === 0);
    await stopFaultsAndSettle(world, () => outdated() === 0);
    world.measure('Nodes left outdated', outdated(), 0);
    world.measure('Instances beside its 2 replicas', Math.abs(world.instances().length - 2), 0);
  },
};

const BUFFER: CapacityBuffer = {
  apiVersion: CAPACITY_BUFFERS.apiVersion,
  kind: CAPACITY_BUFFERS.kind,
  metadata: { name: 'web', namespace: 'default' },
  spec: { scalableRef: { apiGroup: 'apps', kind: 'Deployment', name: 'web' }, replicas: 2 },
};

export const capacityBuffer: Scenario = {
  ...SMALL_RUN,
  description:
    'Pods use a CapacityBuffer, which refills, is interrupted and ends, under the faults that the seed picks.',
  async run(world): Promise<void> {
    startFaults(world);
    const pool = nodePool(['spot', 'on-demand'], {
      disruption: { consolidateAfter: '0s', budgets: [{ nodes: '100%' }] },
    });
    await world.apply(NODE_CLASS, pool, deployment('web', 1, '1100m', '1Gi'), BUFFER);
    const isFull = (): boolean => isTrue(world.objects(CAPACITY_BUFFERS)[0], 'Provisioning') && isPoolInService(world);
    await awaitAtMost(world, STEP_MINUTES, isFull);
    await world.settle(QUIET);

    await world.scale('web', 3);
    await world.wait('2s');
    world.measure('Pods that had to wait for a node', world.pendingPods().length, 0);
    await interruptAndWait(world, spotInstances(world)[0]);
    await world.settle(QUIET);

    await world.delete(BUFFER);
    await world.scale('web', 0);
    await awaitAtMost(world, 3, () => world.claims().length === 0);
    await stopFaultsAndSettle(world, () => world.instances().length === 0);
    world.measure('Instances left without the buffer', world.instances().length, 0);
  },
};
