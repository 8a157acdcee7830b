// What a static pool buys. The packing core chooses, so minValues, DaemonSets and limits hold as for any launch.

import { groupBy } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import { LABEL, NAMESPACE } from '../../model/names.ts';
import { keyOf } from '../../model/pods.ts';
import { packPods } from '../../packing/pack.ts';
import type { Packing, PlannedLaunch } from '../../packing/types.ts';
import type { Pool, Snapshot } from '../../snapshot/types.ts';
import { withLaunched } from '../buffers/pack.ts';
import { isStatic, shortfallOf } from './replicas.ts';

/** For each pool in one plan. The next plan buys more. */
const MOST_LAUNCHES = 500;
/** Each takes a packing. */
const MOST_SUCCESSORS = 50;
const EFFORT = 0.2;
const STAND_IN = { 'dovetail/stand-in': 'replica' };

export interface Filling {
  /** Their `pods` are those of the nodes that they replace. */
  launches: PlannedLaunch[];
  /** Why there are fewer than were asked for. */
  obstacle?: string;
}

/** The launches that bring every static pool up to its replicas, and by pool what stands in the way. */
export function fillStaticPools(snapshot: Snapshot): { launches: PlannedLaunch[]; obstacles: Map<string, string> } {
  const launches: PlannedLaunch[] = [];
  const obstacles = new Map<string, string>();
  for (const pool of snapshot.pools.filter(isStatic)) {
    const count = Math.min(shortfallOf(snapshot, pool), MOST_LAUNCHES);
    if (count === 0) continue;
    const filling = launchReplicas(withLaunched(snapshot, launches, nameIn('static')), pool.name, count);
    launches.push(...filling.launches);
    if (filling.obstacle) obstacles.set(pool.name, filling.obstacle);
  }
  return { launches, obstacles };
}

/** A node that takes another's place is the cheapest that holds its pods. Any other is the cheapest of the pool. */
export function launchReplicas(snapshot: Snapshot, poolName: string, count: number): Filling {
  const launches: PlannedLaunch[] = [];
  const withBought = (): Snapshot => withLaunched(snapshot, launches, nameIn(poolName));
  for (const pods of bereavedPods(snapshot, poolName).slice(0, Math.min(count, MOST_SUCCESSORS)))
    launches.push(...buy(withBought(), poolName, pods, 1).launches);
  const left = count - launches.length;
  if (left === 0) return { launches };

  // No running pod's anti-affinity has a say in where a bare node goes.
  const bought = withBought();
  const bare = { ...bought, machines: bought.machines.map((machine) => ({ ...machine, pods: [] })) };
  const rest = buy(bare, poolName, standIns(left), left);
  const reason = rest.unschedulable[0]?.reasons[snapshot.pools.findIndex(({ name }) => name === poolName)];
  return {
    launches: [...launches, ...rest.launches.map((launch) => ({ ...launch, pods: [] }))],
    obstacle: reason?.replace(/^NodePool "[^"]*": /, '').replace('a node for it', 'another node'),
  };
}

function nameIn(prefix: string): (index: number) => string {
  return (index) => `${prefix} replica ${index}`;
}

/** By node, the pods on the pool's leaving nodes for which no seat has been bought. */
function bereavedPods({ machines, demand }: Snapshot, poolName: string): Pod[][] {
  const seated = new Set(machines.flatMap(({ seats }) => seats.flatMap(({ pods }) => pods)));
  const own = new Set(machines.filter((machine) => machine.poolName === poolName).map(({ name }) => name));
  const moving = demand.filter((pod) => own.has(pod.spec.nodeName ?? ''));
  return [...groupBy(moving, (pod) => pod.spec.nodeName).values()].filter(
    (pods) => !pods.some((pod) => seated.has(keyOf(pod))),
  );
}

/** Packs as if this pool were an ordinary one, the only one, and had room for `most` more nodes. */
function buy(snapshot: Snapshot, poolName: string, demand: Pod[], most: number): Packing {
  const pools = snapshot.pools.map((pool): Pool => {
    if (pool.name !== poolName) return { ...pool, problems: ['it is not asked'] };
    const nodes = Math.min(pool.limits.nodes ?? Infinity, (pool.usage.nodes ?? 0) + most);
    return {
      ...pool,
      limits: { nodes },
      object: { ...pool.object, spec: { ...pool.object.spec, replicas: undefined } },
    };
  });
  return packPods({ ...snapshot, pools, demand }, { closedMachines: { has: () => true }, effort: EFFORT });
}

/** Pods that ask for nothing but a node each. */
function standIns(count: number): Pod[] {
  const apart = { topologyKey: LABEL.hostname, labelSelector: { matchLabels: STAND_IN } };
  const spec: Pod['spec'] = {
    containers: [],
    tolerations: [{ operator: 'Exists' }],
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
  };
  return Array.from({ length: count }, (_, index) => ({
    metadata: { name: `replica#${index}`, namespace: NAMESPACE, labels: STAND_IN },
    spec,
  }));
}
