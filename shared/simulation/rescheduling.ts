// kube-scheduler gets the first try at evicted pods' successors, and it spreads them instead of packing them.

import { remember } from '../model/cache.ts';
import { groupBy } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { isWorkloadPod, keyOf } from '../model/pods.ts';
import { requestsOf } from '../scheduling/requests.ts';
import { shapeOf } from '../scheduling/shape.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { playScheduler } from './kube-scheduler.ts';

export interface Scatter {
  /** Pods that may find no room, and have no seat waiting. */
  stranded: Pod[];
  /** Where the others land in the worst of the orders tried. */
  landings: Map<Pod, Machine>;
}

/** Weighs a core against memory as EC2's prices roughly do. */
const BYTES_PER_MILLICORE = (8 * 1024 ** 3) / 1000;

export function bulkOf(pod: Pod): number {
  const { cpu = 0, memory = 0 } = requestsOf(pod);
  return cpu + memory / BYTES_PER_MILLICORE;
}

/**
 * Plays the scheduler over the open nodes, small pods first and large pods first, with and without its liking for
 * spreading replicas, since we control neither the order nor its ties. A shape is stranded as often as in the order that strands it most.
 */
export function scatter(
  snapshot: Snapshot,
  pods: readonly Pod[],
  closed: ReadonlySet<string>,
  avoided: ReadonlySet<string> = new Set(),
): Scatter {
  const ascending = pods.toSorted((a, b) => bulkOf(a) - bulkOf(b));
  const vacated = { ...snapshot, machines: snapshot.machines.map(vacate) };
  const shapes = groupBy(pods, shapeOf);
  const play = (order: readonly Pod[], spreads: boolean): Map<Pod, Machine> =>
    playScheduler(vacated, order, { closed, avoided, spreads });
  const plays = [play(ascending, false)];
  // Pods of one shape fill the same room in any order.
  if (shapes.size > 1) plays.push(play(ascending, true), play(ascending.toReversed(), true));
  const runs = plays.sort((a, b) => a.size - b.size);
  const landings = runs[0] ?? new Map<Pod, Machine>();
  const seats = openSeats(snapshot);

  const stranded = [...shapes].flatMap(([shape, alike]) => {
    const worst = Math.max(...runs.map((run) => alike.filter((pod) => !run.has(pod)).length));
    const seated = seats.get(shape) ?? [];
    const hasSeat = (pod: Pod): number => Number(seated.includes(keyOf(pod)));
    const likeliestFirst = alike.toSorted(
      (a, b) => hasSeat(a) - hasSeat(b) || Number(landings.has(a)) - Number(landings.has(b)),
    );
    return likeliestFirst.slice(0, Math.max(0, worst - seated.length));
  });
  for (const pod of stranded) landings.delete(pod);
  return { stranded, landings };
}

const vacancies = new WeakMap<Machine, Machine>();

/** The node stays, tainted, until its pods have gone, and counts as an empty domain of their spreads. */
function vacate(machine: Machine): Machine {
  if (machine.phase !== 'leaving') return machine;
  return remember(vacancies, machine, () => ({ ...machine, pods: machine.pods.filter((pod) => !isWorkloadPod(pod)) }));
}

/** By shape, the pods that the seats not yet taken were bought for. */
function openSeats({ machines }: Snapshot): Map<string, string[]> {
  const open = new Map<string, string[]>();
  for (const machine of machines.filter(({ seats }) => seats.length > 0)) {
    const taken = groupBy(machine.pods, shapeOf);
    for (const { shape, pods } of machine.seats)
      open.set(shape, [...(open.get(shape) ?? []), ...pods.slice(taken.get(shape)?.length ?? 0)]);
  }
  return open;
}
