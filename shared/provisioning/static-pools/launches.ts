// What a static pool launches. The packer chooses, so minValues, DaemonSets and limits hold as for any launch.

import { groupBy } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import { LABEL, NAMESPACE } from '../../model/names.ts';
import { keyOf } from '../../model/pods.ts';
import type { Packing, PackOptions, PlannedLaunch, Refusal } from '../../packing/types.ts';
import type { Change } from '../../simulation/changes.ts';
import { simulate } from '../../simulation/simulate.ts';
import { isStatic } from '../../snapshot/pools.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { shortfallOf } from './replicas.ts';

/** For each pool in one plan. The next plan launches more. */
const MOST_LAUNCHES = 500;
/** Each takes a packing. */
const MOST_REPLACEMENTS = 50;
const OPTIONS: PackOptions = { closedMachines: 'all', effort: 0.2 };
const PLACEHOLDER_LABELS = { 'dovetail/stand-in': 'replica' };

interface StaticLaunches {
  /** Their `pods` are those of the nodes that they replace. */
  launches: PlannedLaunch[];
  /** Why there are fewer than were asked for: at most one for each pool. */
  refusals: Refusal[];
}

/** The launches that bring every static pool up to its replicas. */
export function fillStaticPools(snapshot: Snapshot): StaticLaunches {
  const all: StaticLaunches = { launches: [], refusals: [] };
  for (const pool of snapshot.pools.filter(isStatic)) {
    const count = Math.min(shortfallOf(snapshot, pool), MOST_LAUNCHES);
    if (count === 0) continue;
    const own = launchReplicas(simulate(snapshot, { launched: all.launches }).snapshot, pool.name, count);
    all.launches.push(...own.launches);
    all.refusals.push(...own.refusals);
  }
  return all;
}

/** A node that takes another's place is the cheapest that holds its pods. Any other is the cheapest of the pool. */
export function launchReplicas(snapshot: Snapshot, poolName: string, count: number): StaticLaunches {
  const launched: PlannedLaunch[] = [];
  const pack = (change: Change, most: number): Packing =>
    simulate(snapshot, { ...change, launched, pools: asOnlyPool(poolName, most) }, OPTIONS).packing;
  for (const pods of podsWithoutReplacement(snapshot, poolName).slice(0, Math.min(count, MOST_REPLACEMENTS)))
    launched.push(...pack({ pods }, 1).launches);
  const left = count - launched.length;
  if (left === 0) return { launches: launched, refusals: [] };
  // No running pod's anti-affinity has a say in where an empty node goes.
  const rest = pack({ pods: placeholderPods(left), machines: () => ({ pods: [] }) }, left);
  return {
    launches: [...launched, ...rest.launches.map((launch) => ({ ...launch, pods: [] }))],
    refusals: rest.unschedulable[0]?.refusals.filter(({ pool }) => pool === poolName) ?? [],
  };
}

/** By node, the pods on the pool's leaving nodes for which no new node has been launched. */
function podsWithoutReplacement({ machines, demand }: Snapshot, poolName: string): Pod[][] {
  const planned = new Set(machines.flatMap(({ plannedPods }) => plannedPods.flatMap(({ pods }) => pods)));
  const own = new Set(machines.filter((machine) => machine.poolName === poolName).map(({ name }) => name));
  const moving = demand.filter((pod) => own.has(pod.spec.nodeName ?? ''));
  return [...groupBy(moving, (pod) => pod.spec.nodeName).values()].filter(
    (pods) => !pods.some((pod) => planned.has(keyOf(pod))),
  );
}

/** Makes this pool an ordinary one, the only one, with room for `most` more nodes. */
function asOnlyPool(poolName: string, most: number): Change['pools'] {
  return ({ name, limits, usage }) =>
    name === poolName
      ? { replicas: undefined, limits: { nodes: Math.min(limits.nodes ?? Infinity, (usage.nodes ?? 0) + most) } }
      : { isClosed: true };
}

/** Pods that ask for nothing but a node each. */
function placeholderPods(count: number): Pod[] {
  const apart = { topologyKey: LABEL.hostname, labelSelector: { matchLabels: PLACEHOLDER_LABELS } };
  const spec: Pod['spec'] = {
    containers: [],
    tolerations: [{ operator: 'Exists' }],
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
  };
  return Array.from({ length: count }, (_, index) => ({
    metadata: { name: `replica#${index}`, namespace: NAMESPACE, labels: PLACEHOLDER_LABELS },
    spec,
  }));
}
