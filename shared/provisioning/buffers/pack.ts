// Chunks go through the packing core once every real pod has its place, so they only ever get what is left.

import { groupBy, sumOf } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import type { PlannedClaim } from '../../model/move.ts';
import { packPods } from '../../packing/pack.ts';
import type { Packing, PackOptions, Placement, PlannedLaunch } from '../../packing/types.ts';
import { podInfoOf } from '../../scheduling/pod-info.ts';
import { shapeOf } from '../../scheduling/shape.ts';
import { withClaims } from '../../simulation/changes.ts';
import { newClaim, plannedClaimOf } from '../../simulation/new-claim.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { withBerths } from './planned-room.ts';
import { chunksOf } from './pods.ts';

/** Its `pods` are real, and may be none. */
export interface StockedLaunch extends PlannedLaunch {
  chunks?: Pod[];
}

/** The placements and the unschedulable are chunks. The launches stand in for those of the real pods' plan. */
export interface Headroom extends Packing {
  launches: StockedLaunch[];
}

export function stockedPurchaseOf(launch: StockedLaunch): PlannedClaim {
  if (!launch.chunks?.length) return plannedClaimOf(launch);
  const counts = [...groupBy(launch.chunks, shapeOf)].map(([shape, alike]) => [shape, alike.length]);
  return { ...plannedClaimOf(launch), headroom: Object.fromEntries(counts) };
}

/** `packing` is the plan for the snapshot's demand. */
export function packHeadroom(snapshot: Snapshot, packing: Packing, options: PackOptions = {}): Headroom {
  const chunks = chunksOf(snapshot);
  if (chunks.length === 0) return { launches: packing.launches, placements: [], unschedulable: [] };

  const housed = withPlaced(snapshot, packing.placements);
  const own = packPods({ ...withBerths(withLaunched(housed, packing.launches), chunks), demand: [...chunks] }, options);
  const byMachine = groupBy(own.placements, ({ machine }) => machine);
  const bought = new Set(packing.launches.map((_, index) => launchName(index)));
  const placements = own.placements.filter(({ machine }) => !bought.has(machine));
  const apart: StockedLaunch[] = [
    ...packing.launches.map((launch, index) => ({
      ...launch,
      chunks: byMachine.get(launchName(index))?.map(({ pod }) => pod),
    })),
    ...own.launches.map((launch) => ({ ...launch, pods: [], chunks: launch.pods })),
  ];
  // Packed again, the pods would leave a pool that is closed to headroom.
  const isOpen = ({ poolName }: PlannedLaunch): boolean =>
    snapshot.pools.some(({ name, problems }) => name === poolName && problems.length === 0);
  const mayShare = packing.launches.length > 0 && own.launches.length > 0 && packing.launches.every(isOpen);
  const launches = (mayShare && together(withPlaced(housed, placements), apart, options)) || apart;
  return { launches, placements, unschedulable: own.unschedulable };
}

/** The same pods and chunks on shared nodes, if that is cheaper and leaves none out. */
function together(snapshot: Snapshot, apart: StockedLaunch[], { effort }: PackOptions): StockedLaunch[] | undefined {
  const pods = apart.flatMap((launch) => launch.pods);
  // A chunk has its template's labels, and must not be what meets a real pod's spread or affinity.
  if (pods.map(podInfoOf).some(({ required }) => required.spreads.length + required.affinities.length > 0))
    return undefined;
  const chunks = new Set(apart.flatMap((launch) => launch.chunks ?? []));
  const closedMachines = { has: () => true };
  const { launches, unschedulable } = packPods(
    { ...snapshot, demand: [...pods, ...chunks] },
    { closedMachines, effort },
  );
  if (unschedulable.length > 0 || priceOf(launches) >= priceOf(apart)) return undefined;
  return launches.map((launch) => ({
    ...launch,
    pods: launch.pods.filter((pod) => !chunks.has(pod)),
    chunks: launch.pods.filter((pod) => chunks.has(pod)),
  }));
}

function priceOf(launches: readonly PlannedLaunch[]): number {
  return sumOf(launches, ({ offerings }) => offerings[0]?.pricePerHour ?? 0);
}

/** No real claim's name has a space. */
function launchName(index: number): string {
  return `launch ${index}`;
}

/** The snapshot once these launches are claims, with their pods on them. */
export function withLaunched(snapshot: Snapshot, launches: readonly StockedLaunch[], nameOf = launchName): Snapshot {
  const claims = launches.flatMap((launch, index) =>
    snapshot.pools
      .filter(({ name }) => name === launch.poolName)
      .map((pool) => newClaim(nameOf(index), pool, stockedPurchaseOf(launch))),
  );
  const placements = launches.flatMap(({ pods }, index) => pods.map((pod) => ({ pod, machine: nameOf(index) })));
  return withPlaced(withClaims(snapshot, claims), placements);
}

function withPlaced(snapshot: Snapshot, placements: readonly Placement[]): Snapshot {
  if (placements.length === 0) return snapshot;
  const arrivals = groupBy(placements, ({ machine }) => machine);
  const machines = snapshot.machines.map((machine) => {
    const arrived = arrivals
      .get(machine.name)
      ?.map(({ pod }) => ({ ...pod, spec: { ...pod.spec, nodeName: machine.name } }));
    return arrived ? { ...machine, pods: [...machine.pods, ...arrived] } : machine;
  });
  return { ...snapshot, machines };
}
