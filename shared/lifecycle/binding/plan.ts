import { cordonOf } from '../../model/claim-records.ts';
import { groupBy } from '../../model/collections.ts';
import { conditionOf, isTrue } from '../../model/conditions.ts';
import { SECOND_MS } from '../../model/duration.ts';
import type { Pod } from '../../model/kube.ts';
import { TAINT } from '../../model/names.ts';
import { isDeleting, isWorkloadPod } from '../../model/pods.ts';
import { parseResources } from '../../model/resources.ts';
import { packPods } from '../../packing/pack.ts';
import { berthsOf } from '../../provisioning/buffers/planned-room.ts';
import { bindingScope } from '../../scheduling/binding.ts';
import { createFilter, type Filter } from '../../scheduling/filter.ts';
import { shapeOf } from '../../scheduling/shape.ts';
import { currentTaints } from '../../snapshot/machines.ts';
import type { Machine, Snapshot } from '../../snapshot/types.ts';
import { bindingDeadlineMs } from './deadline.ts';

/** A hold this near its end may be lifted before a binding lands. */
const HOLD_MARGIN_MS = 60 * SECOND_MS;

export interface Binding {
  pod: Pod;
  node: string;
  /** Its constraints span nodes, so it is safe only once the bindings before it of the pods that they count have been made. */
  isOrdered: boolean;
}

export interface Seating {
  bindings: Binding[];
  /** Held machines that wait for nothing more. */
  settled: Machine[];
}

/** Which pending pods to bind to held nodes now, and which of those nodes to release. */
export function planBindings(snapshot: Snapshot): Seating {
  const actual = snapshot.machines.flatMap((machine) => asItIs(machine, snapshot.nowMs));
  const held = new Map(
    actual.filter((machine) => isHeld(machine, snapshot.nowMs)).map((machine) => [machine.name, machine]),
  );
  if (held.size === 0) return { bindings: [], settled: [] };

  const packing = packPods(snapshot, { noLaunches: true });
  const fitter = createFilter({ ...snapshot, machines: actual, demand: [] });
  const planned = packing.placements.flatMap(({ pod, machine: name }): Guest[] => {
    const machine = held.get(name);
    return machine && bindingScope(pod, snapshot) !== 'scheduler' ? [{ pod, machine }] : [];
  });
  const roomless = packing.unschedulable.map(({ pod }) => pod).filter((pod) => !pod.spec.nodeName);
  const { guests, yielded } = withPrecedence(snapshot, planned, roomless, fitter);
  const bindings = seatInRounds(
    snapshot,
    guests.filter(({ pod }) => !pod.spec.nodeName),
    fitter,
  );

  const awaited = new Set(guests.map(({ machine }) => machine.name));
  const coming = comingShapes(snapshot);
  // Headroom is for whoever needs it now, even if the node's own pods have yet to be evicted.
  const calledFor = packing.placements.filter(({ pod }) => !pod.spec.nodeName).map(({ machine }) => machine);
  const isCalledFor = (machine: Machine): boolean =>
    berthsOf(machine).length > 0 &&
    calledFor.includes(machine.name) &&
    !guests.some((guest) => guest.machine === machine && !guest.pod.spec.nodeName);
  const isSeated = (machine: Machine): boolean => !awaited.has(machine.name) && !hasOpenSeat(machine, coming);
  // Released any sooner, a replacement's headroom would draw the move's other pods away from their seats.
  const isDone = (machine: Machine): boolean =>
    isSeated(machine) && (berthsOf(machine).length === 0 || fellowReplacements(snapshot, machine).every(isSeated));
  const settled = [...held.values()].filter(
    (machine) => yielded.has(machine) || (isAcknowledged(machine) && (isDone(machine) || isCalledFor(machine))),
  );
  return { bindings, settled };
}

interface Guest {
  pod: Pod;
  machine: Machine;
}

/** The machine as kube-scheduler would see it without our cordon: nothing expected, nothing promised. */
function asItIs(machine: Machine, nowMs: number): Machine[] {
  const { node } = machine;
  if (!node) return [];
  if (machine.phase !== 'booting' && machine.phase !== 'cordoned') return [machine];
  const taints = currentTaints(node).filter((taint) => taint.key !== TAINT.cordon || !isHeld(machine, nowMs));
  return [
    { ...machine, taints, labels: node.metadata.labels ?? {}, allocatable: parseResources(node.status?.allocatable) },
  ];
}

function isHeld({ node, claim, phase }: Machine, nowMs: number): boolean {
  if (!node || (phase !== 'booting' && phase !== 'cordoned') || !isTrue(node, 'Ready')) return false;
  if (claim && nowMs > bindingDeadlineMs(claim)) return false;
  return Date.parse(cordonOf(node)?.until ?? '') - HOLD_MARGIN_MS > nowMs;
}

function priorityOf(pod: Pod): number {
  return pod.spec.priority ?? 0;
}

/**
 * A pod with no room anywhere goes before planned pods of lower priority, as the scheduler would have it.
 * When we may not bind that pod, the whole node is yielded to the scheduler.
 */
function withPrecedence(
  snapshot: Snapshot,
  planned: Guest[],
  roomless: readonly Pod[],
  fitter: Filter,
): { guests: Guest[]; yielded: Set<Machine> } {
  const yielded = new Set<Machine>();
  const intruders: Guest[] = [];
  const shapes = [...groupBy(roomless, shapeOf).values()];
  for (const [machine, guests] of groupBy(planned, (guest) => guest.machine)) {
    const lowest = Math.min(...guests.map(({ pod }) => priorityOf(pod)));
    for (const pods of shapes) {
      const [sample] = pods;
      if (!sample || priorityOf(sample) <= lowest || fitter.misfit(sample, machine)) continue;
      if (bindingScope(sample, snapshot) === 'scheduler') yielded.add(machine);
      else intruders.push(...pods.map((pod) => ({ pod, machine })));
    }
  }
  const guests = [...planned, ...intruders].filter(({ machine }) => !yielded.has(machine));
  return { guests: guests.sort((a, b) => priorityOf(b.pod) - priorityOf(a.pod)), yielded };
}

/** A spread or an affinity may refuse a pod until others are placed, so the refused are tried again while any succeed. */
function seatInRounds(snapshot: Snapshot, guests: readonly Guest[], fitter: Filter): Binding[] {
  const bindings = new Map<Pod, Binding>();
  for (let seated = -1; seated < bindings.size; ) {
    seated = bindings.size;
    for (const { pod, machine } of guests) {
      if (bindings.has(pod) || fitter.misfit(pod, machine)) continue;
      fitter.place(pod, machine);
      bindings.set(pod, { pod, node: machine.name, isOrdered: bindingScope(pod, snapshot) === 'cluster' });
    }
  }
  return [...bindings.values()];
}

/** Until then the scheduler could send a pod that the kubelet admits first, in a seated pod's place. */
function isAcknowledged(machine: Machine): boolean {
  return machine.pods.every((pod) => !isWorkloadPod(pod) || isDeleting(pod) || pod.status?.startTime !== undefined);
}

/** Shapes of pods that are not demand this instant, but may be the next: just evicted, or not yet tried by the scheduler. */
function comingShapes(snapshot: Snapshot): Set<string> {
  const evicted = snapshot.machines.flatMap((machine) => (machine.phase === 'leaving' ? machine.pods : []));
  const untried = snapshot.objects.pods.filter((pod) => !pod.spec.nodeName && !conditionOf(pod, 'PodScheduled'));
  return new Set(
    [...evicted, ...untried]
      .filter((pod) => isWorkloadPod(pod) && bindingScope(pod, snapshot) !== 'scheduler')
      .map(shapeOf),
  );
}

function fellowReplacements({ ledger, machines }: Snapshot, machine: Machine): Machine[] {
  const nameOf = ({ claim }: Machine): string => claim?.metadata.name ?? '';
  const move = ledger.moves.find(({ replacements }) => replacements.includes(nameOf(machine)));
  return move ? machines.filter((each) => move.replacements.includes(nameOf(each))) : [];
}

function hasOpenSeat(machine: Machine, shapes: ReadonlySet<string>): boolean {
  const seated = groupBy(machine.pods, shapeOf);
  return machine.seats.some(({ shape, pods }) => shapes.has(shape) && (seated.get(shape)?.length ?? 0) < pods.length);
}
