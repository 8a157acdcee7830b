import type { Cache } from '../model/cache.ts';
import { remember } from '../model/cache.ts';
import { increase } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { isWorkloadPod, keyOf } from '../model/pods.ts';
import type { ExistingNode } from '../scheduling/existing-node.ts';
import { unmetClause, untoleratedTaint } from '../scheduling/node-rules.ts';
import { shapeOf } from '../scheduling/shape.ts';
import type { Machine } from '../snapshot/types.ts';
import type { Group } from './groups.ts';

interface Vacancies {
  room: ExistingNode;
  /** By shape. */
  open: Map<string, number>;
}

/** Gives each pod the seat that was bought for it or, failing that, for another of its shape. Fills the rooms. */
export function matchSeats(
  groups: readonly Group[],
  rooms: readonly ExistingNode[],
  cache: Cache,
): Map<Pod, ExistingNode> {
  const seated = new Map<Pod, ExistingNode>();
  const all = rooms
    .filter(({ machine }) => machine.plannedPods.length > 0)
    .map((room): Vacancies => ({ room, open: openSeats(room.machine, cache) }));
  if (all.length === 0) return seated;

  const named = new Map<string, { vacancies: Vacancies; shape: string }[]>();
  const byShape = new Map<string, Vacancies[]>();
  for (const vacancies of all)
    for (const { shape, pods } of vacancies.room.machine.plannedPods) {
      for (const key of pods) remember(named, key, () => []).push({ vacancies, shape });
      remember(byShape, shape, () => []).push(vacancies);
    }
  const take = (pod: Pod, group: Group, { room, open }: Vacancies, shape: string): boolean => {
    if (!open.has(shape) || !mayYetFit(pod, group, room, shape, cache)) return false;
    increase(open, shape, -1);
    room.add(pod);
    seated.set(pod, room);
    return true;
  };

  for (const group of groups)
    for (const pod of group.pods)
      named.get(keyOf(pod))?.some(({ vacancies, shape }) => take(pod, group, vacancies, shape));
  for (const group of groups)
    for (const pod of group.pods) {
      const shape = shapeOf(pod, cache);
      const queue = byShape.get(shape) ?? [];
      while (!seated.has(pod) && queue[0] && !take(pod, group, queue[0], shape)) queue.shift();
    }
  return seated;
}

function openSeats({ plannedPods: seats, pods }: Machine, cache: Cache): Map<string, number> {
  const open = new Map<string, number>();
  const shapeByKey = new Map(seats.flatMap((seat) => seat.pods.map((key) => [key, seat.shape])));
  for (const seat of seats) increase(open, seat.shape, seat.pods.length);
  for (const pod of pods.filter(isWorkloadPod)) {
    const shape = shapeByKey.get(keyOf(pod)) ?? shapeOf(pod, cache);
    if (open.has(shape)) increase(open, shape, -1);
  }
  return open;
}

/** The seat was planned with every offering in mind, so only what the machine has since shown can take it away. */
function mayYetFit(pod: Pod, group: Group, room: ExistingNode, seatShape: string, cache: Cache): boolean {
  const { machine, host } = room;
  // A pod may come back under its old name with a new spec.
  const isAsPlanned = seatShape === shapeOf(pod, cache);
  if (!machine.node && isAsPlanned) return true;
  const unsure = { ...host, mayGain: () => true };
  if (unmetClause(group.stages.at(-1)?.rules.node ?? [], isAsPlanned ? unsure : host, true)) return false;
  const taintsAreFinal = machine.phase !== 'booting' || !isAsPlanned;
  if (taintsAreFinal && untoleratedTaint(host.taints, group.profile.tolerations)) return false;
  const misfit = room.misfit(pod);
  const awaitsDevice =
    misfit?.kind === 'short' && misfit.resource.includes('/') && !machine.allocatable[misfit.resource];
  return !misfit || (awaitsDevice && isAsPlanned);
}
