import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';
import type { ClusterObjects, Machine, Snapshot } from '../snapshot/types.ts';
import { ExistingNode } from './existing-node.ts';
import type { Misfit } from './misfit.ts';
import { type NodeInfo, nodeInfoOf } from './node-info.ts';
import { unmetClause, untoleratedTaint } from './node-rules.ts';
import { podInfoOf } from './pod-info.ts';
import { Topology } from './topology.ts';
import { claimInUse, storageOf } from './volumes.ts';

export interface Filter {
  /**
   * The first hard constraint that keeps a pod off a machine, as kube-scheduler would judge it now, with room left for
   * DaemonSet pods that have not arrived. The machine may be a changed copy of the snapshot's. A pod that has a node is
   * judged as its successor would be. The machine's phase is the caller's concern.
   */
  misfit(pod: Pod, machine: Machine): Misfit | undefined;
  /** Later answers count the pod on this machine, and no longer where it was. */
  place(pod: Pod, machine: Machine): void;
}

export function createFilter(snapshot: Snapshot): Filter {
  return new SnapshotFilter(snapshot);
}

/** The cluster with some machines swapped for changed copies. */
interface View {
  swapped: Machine[];
  topology: Topology;
}

/** kube-scheduler knows only the machines that have a node. */
interface Roster {
  machines: Machine[];
  hosts: NodeInfo[];
  positions: Map<string, number>;
}

const rosters = new WeakMap<readonly Machine[], Roster>();
/** Versions of one cluster mostly have the same nodes in the same order, and then share their positions. */
const lastRosters = new WeakMap<ClusterObjects, Roster>();

function rosterOf({ machines: all, objects }: Snapshot): Roster {
  return remember(rosters, all, () => {
    const machines = all.filter(({ node }) => node);
    const last = lastRosters.get(objects);
    const isAsLast =
      last?.machines.length === machines.length && machines.every(({ name }, at) => name === last.machines[at]?.name);
    const roster = {
      machines,
      hosts: machines.map((machine, at) => (last?.machines[at] === machine && last.hosts[at]) || nodeInfoOf(machine)),
      positions: isAsLast ? last.positions : new Map(machines.map(({ name }, at) => [name, at])),
    };
    lastRosters.set(objects, roster);
    return roster;
  });
}

class SnapshotFilter implements Filter {
  private readonly snapshot: Snapshot;
  private readonly roster: Roster;
  /** Machines that a placed pod has left, or that were not on the roster. */
  private readonly changed = new Map<string, Machine>();
  private readonly placed = new Map<string, Pod[]>();
  private readonly exclusiveClaims = new Map<string, string>();
  private readonly rooms = new Map<string, ExistingNode>();
  private view?: View;

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
    this.roster = rosterOf(snapshot);
  }

  misfit(pod: Pod, machine: Machine): Misfit | undefined {
    const { problem: podProblem, tolerations, required } = podInfoOf(pod);
    const volumes = storageOf(this.snapshot.objects).neededBy(pod);
    const problem = podProblem ?? volumes.problem ?? this.claimProblem(pod, volumes.exclusive);
    if (problem) return { kind: 'pod', problem };
    const target = without(pod, machine);
    const host = nodeInfoOf(target);
    const taint = untoleratedTaint(host.taints, tolerations);
    if (taint) return { kind: 'taint', taint };
    const clause = unmetClause(required.node, host, false) ?? unmetClause(volumes.node, host, false);
    if (clause) return { kind: 'labels', clause };
    return this.roomOf(target).misfit(pod) ?? this.topologyFor(pod, target).checkFor(pod, required)(host);
  }

  place(pod: Pod, machine: Machine): void {
    const home = this.machineNamed(pod.spec.nodeName ?? '');
    if (home) this.changed.set(home.name, without(pod, home));
    const known = this.machineNamed(machine.name);
    if (!known) this.changed.set(machine.name, machine);
    if (home || !known) this.view = undefined;
    remember(this.placed, machine.name, () => []).push(pod);
    for (const claim of storageOf(this.snapshot.objects).neededBy(pod).exclusive)
      this.exclusiveClaims.set(claim, keyOf(pod));
    this.rooms.get(machine.name)?.add(pod);
    const seen = this.view?.swapped.find(({ name }) => name === machine.name) ?? known ?? machine;
    this.view?.topology.add(pod, nodeInfoOf(seen));
  }

  private machineNamed(name: string): Machine | undefined {
    const at = this.roster.positions.get(name);
    return this.changed.get(name) ?? (at === undefined ? at : this.roster.machines[at]);
  }

  private claimProblem(pod: Pod, claims: readonly string[]): string | undefined {
    for (const claim of claims) {
      const user = this.exclusiveClaims.get(claim);
      if (user !== undefined && user !== keyOf(pod)) return claimInUse(claim, user);
    }
    return undefined;
  }

  private roomOf(machine: Machine): ExistingNode {
    const known = this.rooms.get(machine.name);
    if (known?.machine === machine) return known;
    const room = new ExistingNode(machine, this.snapshot.objects);
    for (const pod of this.placedOn(machine)) room.add(pod);
    this.rooms.set(machine.name, room);
    return room;
  }

  private topologyFor(pod: Pod, target: Machine): Topology {
    const home = this.machineNamed(pod.spec.nodeName ?? '');
    const swapped = [...(home && home.name !== target.name ? [without(pod, home)] : []), target].filter(
      (machine) => !looksAlike(machine, this.machineNamed(machine.name)),
    );
    const last = this.view;
    if (
      last?.swapped.length === swapped.length &&
      swapped.every((each, index) => looksAlike(each, last.swapped[index]))
    )
      return last.topology;
    const machines = new Map(this.changed);
    for (const machine of swapped) machines.set(machine.name, machine);
    const hosts = [...this.roster.hosts];
    for (const [name, machine] of machines)
      hosts[this.roster.positions.get(name) ?? hosts.length] = nodeInfoOf(machine);
    const topology = new Topology(this.snapshot.objects, hosts);
    for (const name of this.placed.keys()) {
      const machine = machines.get(name) ?? this.machineNamed(name);
      if (machine) for (const placed of this.placedOn(machine)) topology.add(placed, nodeInfoOf(machine));
    }
    this.view = { swapped, topology };
    return topology;
  }

  /** A copy may already list a pod that was placed. */
  private placedOn(machine: Machine): Pod[] {
    const placed = this.placed.get(machine.name) ?? [];
    if (placed.length === 0) return placed;
    const listed = new Set(machine.pods.map(keyOf));
    return placed.filter((pod) => pod.spec.nodeName || !listed.has(keyOf(pod)));
  }
}

const vacated = new WeakMap<Pod, WeakMap<Machine, Machine>>();

function without(pod: Pod, machine: Machine): Machine {
  if (pod.spec.nodeName !== machine.name) return machine;
  return remember(
    remember(vacated, pod, () => new WeakMap()),
    machine,
    () => ({ ...machine, pods: machine.pods.filter((other) => keyOf(other) !== keyOf(pod)) }),
  );
}

/** Whether the rules between pods see no difference. */
function looksAlike(a: Machine, b: Machine | undefined): boolean {
  if (a === b) return true;
  return (
    a.name === b?.name &&
    a.pods === b.pods &&
    JSON.stringify([nodeInfoOf(a).labels, nodeInfoOf(a).taints]) ===
      JSON.stringify([nodeInfoOf(b).labels, nodeInfoOf(b).taints])
  );
}
