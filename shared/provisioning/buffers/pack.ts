// Buffer pods are packed once every real pod has its place, so they only ever get what is left.

import { groupBy } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import type { Packing, PackOptions, Placement, PlannedLaunch } from '../../packing/types.ts';
import { podInfoOf } from '../../scheduling/pod-info.ts';
import { countingTermsOf } from '../../scheduling/rules.ts';
import { launchNameOf } from '../../simulation/changes.ts';
import { likeliestPrice, podsIn, simulate } from '../../simulation/simulate.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { plannedRoomFor } from './planned-room.ts';

/** Its placements and its unschedulable are buffer pods. Its launches take the place of those of the real pods' packing. */
export type Headroom = Packing;

/** `packing` is the plan for the snapshot's demand. */
export function packHeadroom(
  snapshot: Snapshot,
  packing: Packing,
  bufferPods: readonly Pod[],
  options: PackOptions = {},
): Headroom {
  if (bufferPods.length === 0) return { launches: packing.launches, placements: [], unschedulable: [] };
  const placed = simulate(snapshot, { bound: packing.placements }).snapshot;
  const launched = simulate(placed, { launched: packing.launches }).snapshot;
  const own = simulate(launched, { pods: bufferPods, machines: plannedRoomFor(launched, bufferPods) }, options).packing;

  const byMachine = groupBy(own.placements, ({ machine }) => machine);
  const names = packing.launches.map((_, index) => launchNameOf(placed, index));
  const isOnLaunch = new Set(names);
  const placements = own.placements.filter(({ machine }) => !isOnLaunch.has(machine));
  const apart = [
    ...packing.launches.map((launch, at) => ({ ...launch, bufferPods: podsIn(byMachine.get(names[at] ?? '') ?? []) })),
    ...own.launches.map((launch) => ({ ...launch, pods: [], bufferPods: launch.pods })),
  ];
  // Packed again, the real pods would leave a pool that is closed to headroom.
  const isOpen = ({ poolName }: PlannedLaunch): boolean =>
    snapshot.pools.some(({ name, problems, isClosed }) => name === poolName && problems.length === 0 && !isClosed);
  const mayShare = packing.launches.length > 0 && own.launches.length > 0 && packing.launches.every(isOpen);
  const launches = (mayShare && packTogether(placed, placements, apart, options)) || apart;
  return { launches, placements, unschedulable: own.unschedulable };
}

/** The same pods and buffer pods on shared nodes, if that is cheaper and leaves none out. */
function packTogether(
  snapshot: Snapshot,
  bound: readonly Placement[],
  apart: readonly PlannedLaunch[],
  { effort }: PackOptions,
): PlannedLaunch[] | undefined {
  const pods = apart.flatMap((launch) => launch.pods);
  // A buffer pod has its template's labels, and must not be what meets a real pod's spread or affinity.
  if (pods.some((pod) => countingTermsOf(podInfoOf(pod, snapshot.cache).required).length > 0)) return undefined;
  const bufferPods = new Set(apart.flatMap((launch) => launch.bufferPods ?? []));
  const { packing } = simulate(snapshot, { pods: [...pods, ...bufferPods], bound }, { closedMachines: 'all', effort });
  if (packing.unschedulable.length > 0 || likeliestPrice(packing.launches) >= likeliestPrice(apart)) return undefined;
  return packing.launches.map((launch) => ({
    ...launch,
    pods: launch.pods.filter((pod) => !bufferPods.has(pod)),
    bufferPods: launch.pods.filter((pod) => bufferPods.has(pod)),
  }));
}
