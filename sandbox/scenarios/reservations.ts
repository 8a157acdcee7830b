// Reservations and placement groups, under the faults that the seed picks. No launch may ask for more than they hold.

import { NODE_CLASSES } from '../../functions/adapters/kube/kinds.ts';
import { RESERVATION_LABEL } from '../../shared/catalog/reservations/offerings.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import { LABEL } from '../../shared/model/names.ts';
import type { SimulatedWorld } from '../simulate.ts';
import { deployment, NODE_CLASS, nodePool } from './manifests.ts';
import { awaitAtMost, type Scenario } from './scenario.ts';
import { SMALL_RUN, STEP_MINUTES, startFaults, stopFaultsAndSettle } from './seeded-faults.ts';

const SMALL_REGION = { ...SMALL_RUN, instanceTypes: /^[cm]6i\.large$/ };

export const RESERVATIONS: Scenario = {
  description:
    'Two pools fill one reservation and spill over, move in as it empties, and go On-Demand when it is cancelled.',
  ...SMALL_REGION,
  async run(world): Promise<void> {
    const { reservations } = world.account;
    const reservation = reservations.add({ type: 'm6i.large', zone: 'us-east-1b', count: 2, tags: { team: 'shop' } });
    const paying = (): number => world.instances().filter(({ reservationId }) => !reservationId).length;
    startFaults(world);
    const pools = ['web', 'api'].map((name) =>
      nodePool(['reserved', 'on-demand'], { name, disruption: { consolidateAfter: '0s', budgets: [{ nodes: '1' }] } }),
    );
    await world.apply(classWith({ capacityReservationSelectorTerms: [{ tags: { team: 'shop' } }] }), pools);
    await start(world, 'web', 2);
    await start(world, 'api', 1);
    await world.scale('web', 1);
    await awaitAtMost(world, 3, () => paying() === 0);
    await stopFaultsAndSettle(world, () => paying() === 0);
    world.measure('Nodes paid for beside a reservation with room', paying(), 0);

    const labelled = (): number =>
      [...world.nodes(), ...world.claims()].filter(({ metadata }) => metadata.labels?.[RESERVATION_LABEL.id]).length;
    startFaults(world);
    reservations.end(reservation);
    await awaitAtMost(world, STEP_MINUTES, () => labelled() === 0);
    world.measure('Nodes and claims still labelled reserved', labelled(), 0);
    // This wait lets consolidation look at the nodes that became On-Demand.
    await world.settle({ quiet: '90s' });
    const drifts = world.executions('disrupt').filter(({ name }) => name.startsWith('drifted'));
    world.measure('Nodes that the cancellation drifted', drifts.length, 0);
    world.measure('Launches into a full or ended reservation', reservation.refusals, 0);
  },
};

export const PLACEMENT_GROUPS: Scenario = {
  description: 'Nodes fill what others have left of a spread group, then drift into a cluster group.',
  ...SMALL_REGION,
  async run(world): Promise<void> {
    const { account } = world;
    const spread = account.placementGroups.add('apart', 'spread');
    const cluster = account.placementGroups.add('close', 'cluster');
    for (const zone of ['us-east-1a', 'us-east-1b', 'us-east-1c'])
      for (let count = 0; count < 6; count++) account.addInstance({ type: 'c6i.large', zone, placementGroup: spread });
    const outsideGroup = (): number =>
      world.instances().filter(({ tags, launch }) => tags[LABEL.nodePool] && launch.placement?.group !== cluster)
        .length;
    startFaults(world);
    const pool = nodePool(['spot', 'on-demand'], { name: 'web', disruption: { budgets: [{ nodes: '100%' }] } });
    await world.apply(classWith({ placementGroupSelector: { name: spread.name } }), pool);
    await start(world, 'web', 3);
    await world.patch(NODE_CLASSES, NODE_CLASS.metadata.name, {
      spec: { placementGroupSelector: { name: cluster.name } },
    });
    await awaitAtMost(world, 3, () => outsideGroup() === 0);
    await stopFaultsAndSettle(world, () => outsideGroup() === 0);
    world.measure('Nodes outside the selected group', outsideGroup(), 0);
    world.measure('Offerings that a group had no room for', spread.refusals + cluster.refusals, 0);
  },
};

function classWith(spec: Partial<EC2NodeClass['spec']>): EC2NodeClass {
  return { ...NODE_CLASS, spec: { ...NODE_CLASS.spec, ...spec } };
}

/** Each pod fills a node of the pool of that name. */
async function start(world: SimulatedWorld, name: string, replicas: number): Promise<void> {
  await world.apply(deployment(name, replicas, '1500m', '1Gi', { [LABEL.nodePool]: name }));
  await awaitAtMost(world, STEP_MINUTES, () => world.readyPods(name).length === replicas);
}
