import type { Cache } from '../model/cache.ts';
import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';
import type { Cluster, Machine, Snapshot } from '../snapshot/types.ts';
import { ExistingNode } from './existing-node.ts';
import type { Misfit, PodProblem } from './misfit.ts';
import { type NodeInfo, nodeInfoOf } from './node-info.ts';
import { unmetClause, untoleratedTaint } from './node-rules.ts';
import { podInfoOf } from './pod-info.ts';
import { Topology } from './topology.ts';
import { storageOf } from './volumes.ts';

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

/** `machines` is the cluster as the filter is to see it. */
export function createFilter(snapshot: Snapshot, machines: readonly Machine[] = snapshot.machines): Filter {
  return new SnapshotFilter(snapshot, machines);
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

/** Versions of one cluster mostly have the same nodes in the same order, and then share their positions. */
function lastRosterOf({ objects, cache }: Cluster): { roster?: Roster } {
  return cache.get(lastRosterOf, objects, () => ({}));
}

function rosterOf(cluster: Cluster, all: readonly Machine[]): Roster {
  return cluster.cache.get(rosterOf, all, () => {
    const machines = all.filter(({ node }) => node);
    const last = lastRosterOf(cluster).roster;
    const isAsLast =
      last?.machines.length === machines.length && machines.every(({ name }, at) => name === last.machines[at]?.name);
    const roster = {
      machines,
      hosts: machines.map(
        (machine, at) => (last?.machines[at] === machine && last.hosts[at]) || nodeInfoOf(machine, cluster.cache),
      ),
      positions: isAsLast ? last.positions : new Map(machines.map(({ name }, at) => [name, at])),
    };
    lastRosterOf(cluster).roster = roster;
    return roster;
  });
}

class SnapshotFilter implements Filter {
  private readonly cache: Cache;
  private readonly roster: Roster;
  /** Machines that a placed pod has left, or that were not on the roster. */
  private readonly changed = new Map<string, Machine>();
  private readonly placed = new Map<string, Pod[]>();
  private readonly exclusiveClaims = new Map<string, string>();
  private readonly rooms = new Map<string, ExistingNode>();
  private view?: View;

  constructor(
    private readonly cluster: Cluster,
    machines: readonly Machine[],
  ) {
    this.cache = cluster.cache;
    this.roster = rosterOf(cluster, machines);
  }

  misfit(pod: Pod, machine: Machine): Misfit | undefined {
    const { problem: podProblem, tolerations, required } = podInfoOf(pod, this.cache);
    const volumes = storageOf(this.cluster).neededBy(pod);
    const problem = podProblem ?? volumes.problem ?? this.claimProblem(pod, volumes.exclusive);
    if (problem) return problem;
    const target = without(pod, machine, this.cache);
    const host = nodeInfoOf(target, this.cache);
    const taint = untoleratedTaint(host.taints, tolerations);
    if (taint) return { kind: 'taint', taint };
    const clause = unmetClause(required.node, host, false) ?? unmetClause(volumes.node, host, false);
    if (clause) return { kind: 'labels', clause };
    return this.roomOf(target).misfit(pod) ?? this.topologyFor(pod, target).checkFor(pod, required)(host);
  }

  place(pod: Pod, machine: Machine): void {
    const home = this.machineNamed(pod.spec.nodeName ?? '');
    if (home) this.changed.set(home.name, without(pod, home, this.cache));
    const known = this.machineNamed(machine.name);
    if (!known) this.changed.set(machine.name, machine);
    if (home || !known) this.view = undefined;
    remember(this.placed, machine.name, () => []).push(pod);
    for (const claim of storageOf(this.cluster).neededBy(pod).exclusive) this.exclusiveClaims.set(claim, keyOf(pod));
    this.rooms.get(machine.name)?.add(pod);
    const seen = this.view?.swapped.find(({ name }) => name === machine.name) ?? known ?? machine;
    this.view?.topology.add(pod, nodeInfoOf(seen, this.cache));
  }

  private machineNamed(name: string): Machine | undefined {
    const at = this.roster.positions.get(name);
    return this.changed.get(name) ?? (at === undefined ? at : this.roster.machines[at]);
  }

  private claimProblem(pod: Pod, claims: readonly string[]): PodProblem | undefined {
    for (const claim of claims) {
      const user = this.exclusiveClaims.get(claim);
      if (user !== undefined && user !== keyOf(pod)) return { kind: 'claim-in-use', claim, user };
    }
    return undefined;
  }

  private roomOf(machine: Machine): ExistingNode {
    const known = this.rooms.get(machine.name);
    if (known?.machine === machine) return known;
    const room = new ExistingNode(machine, this.cluster);
    for (const pod of this.placedOn(machine)) room.add(pod);
    this.rooms.set(machine.name, room);
    return room;
  }

  private topologyFor(pod: Pod, target: Machine): Topology {
    const home = this.machineNamed(pod.spec.nodeName ?? '');
    const swapped = [...(home && home.name !== target.name ? [without(pod, home, this.cache)] : []), target].filter(
      (machine) => !looksAlike(machine, this.machineNamed(machine.name), this.cache),
    );
    const last = this.view;
    if (
      last?.swapped.length === swapped.length &&
      swapped.every((each, index) => looksAlike(each, last.swapped[index], this.cache))
    )
      return last.topology;
    const machines = new Map(this.changed);
    for (const machine of swapped) machines.set(machine.name, machine);
    const hosts = [...this.roster.hosts];
    for (const [name, machine] of machines)
      hosts[this.roster.positions.get(name) ?? hosts.length] = nodeInfoOf(machine, this.cache);
    const topology = new Topology(this.cluster, hosts);
    for (const name of this.placed.keys()) {
      const machine = machines.get(name) ?? this.machineNamed(name);
      if (machine) for (const placed of this.placedOn(machine)) topology.add(placed, nodeInfoOf(machine, this.cache));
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

function without(pod: Pod, machine: Machine, cache: Cache): Machine {
  if (pod.spec.nodeName !== machine.name) return machine;
  return cache.getByText(without, machine, keyOf(pod), () => ({
    ...machine,
    pods: machine.pods.filter((other) => keyOf(other) !== keyOf(pod)),
  }));
}

/** Whether the rules between pods see no difference. */
function looksAlike(a: Machine, b: Machine | undefined, cache: Cache): boolean {
  if (a === b) return true;
  const looksOf = (machine: Machine): string =>
    JSON.stringify([nodeInfoOf(machine, cache).labels, nodeInfoOf(machine, cache).taints]);
  return a.name === b?.name && a.pods === b.pods && looksOf(a) === looksOf(b);
}
