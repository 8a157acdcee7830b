import type { Cache } from '../model/cache.ts';
import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';
import type { Cluster, Machine, Snapshot } from '../snapshot/types.ts';
import { ExistingNode } from './existing-node.ts';
import type { Misfit, PodProblem } from './misfit.ts';
import { type NodeInfo, nodeInfoOf } from './node-info.ts';
import { labelRule, nodeMisfit } from './node-rules.ts';
import { podInfoOf } from './pod-info.ts';
import { Topology } from './topology.ts';
import { storageOf } from './volumes.ts';

/** The cluster with some machines swapped for changed copies. */
interface View {
  swapped: Machine[];
  topology: Topology;
}

/** kube-scheduler knows only the machines that have a node. */
interface NodeList {
  machines: Machine[];
  nodes: NodeInfo[];
  positions: Map<string, number>;
}

/** Versions of one cluster mostly have the same nodes in the same order, and then share their positions. */
function lastNodeListOf({ objects, cache }: Cluster): { nodeList?: NodeList } {
  return cache.get(lastNodeListOf, objects, () => ({}));
}

function nodeListOf(cluster: Cluster, all: readonly Machine[]): NodeList {
  return cluster.cache.get(nodeListOf, all, () => {
    const machines = all.filter(({ node }) => node);
    const last = lastNodeListOf(cluster).nodeList;
    const isAsLast =
      last?.machines.length === machines.length && machines.every(({ name }, at) => name === last.machines[at]?.name);
    const nodeList = {
      machines,
      nodes: machines.map(
        (machine, at) => (last?.machines[at] === machine && last.nodes[at]) || nodeInfoOf(machine, cluster.cache),
      ),
      positions: isAsLast ? last.positions : new Map(machines.map(({ name }, at) => [name, at])),
    };
    lastNodeListOf(cluster).nodeList = nodeList;
    return nodeList;
  });
}

/** Answers whether a pod fits a machine, as kube-scheduler's filters would. */
export class Filter {
  private readonly cache: Cache;
  private readonly nodeList: NodeList;
  /** Machines that a placed pod has left, or that were not in the list. */
  private readonly changed = new Map<string, Machine>();
  private readonly placed = new Map<string, Pod[]>();
  private readonly exclusiveClaims = new Map<string, string>();
  private readonly existingNodes = new Map<string, ExistingNode>();
  private view?: View;

  /** `machines` is the cluster as the filter is to see it. */
  constructor(
    private readonly cluster: Snapshot,
    machines: readonly Machine[] = cluster.machines,
  ) {
    this.cache = cluster.cache;
    this.nodeList = nodeListOf(cluster, machines);
  }

  /**
   * The first hard constraint that keeps a pod off a machine, with room left for DaemonSet pods that have not arrived.
   * The machine may be a changed copy of the snapshot's. A pod that has a node is judged as its replacement would be.
   * The machine's phase is the caller's concern.
   */
  misfit(pod: Pod, machine: Machine): Misfit | undefined {
    const { problem: podProblem, nodeRules, required } = podInfoOf(pod, this.cache);
    const volumes = storageOf(this.cluster).neededBy(pod);
    const problem = podProblem ?? volumes.problem ?? this.claimProblem(pod, volumes.exclusive);
    if (problem) return problem;
    const target = without(pod, machine, this.cache);
    const node = nodeInfoOf(target, this.cache);
    return (
      nodeMisfit(nodeRules, node) ??
      nodeMisfit(volumes.node.map(labelRule), node) ??
      this.existingNodeOf(target).misfit(pod) ??
      this.topologyFor(pod, target).checkFor(pod, required)(node)
    );
  }

  /** Later answers count the pod on this machine instead of where it was. */
  place(pod: Pod, machine: Machine): void {
    const current = this.machineNamed(pod.spec.nodeName ?? '');
    if (current) this.changed.set(current.name, without(pod, current, this.cache));
    const known = this.machineNamed(machine.name);
    if (!known) this.changed.set(machine.name, machine);
    if (current || !known) this.view = undefined;
    remember(this.placed, machine.name, () => []).push(pod);
    for (const claim of storageOf(this.cluster).neededBy(pod).exclusive) this.exclusiveClaims.set(claim, keyOf(pod));
    this.existingNodes.get(machine.name)?.add(pod);
    const seen = this.view?.swapped.find(({ name }) => name === machine.name) ?? known ?? machine;
    this.view?.topology.add(pod, nodeInfoOf(seen, this.cache));
  }

  private machineNamed(name: string): Machine | undefined {
    const at = this.nodeList.positions.get(name);
    return this.changed.get(name) ?? (at === undefined ? at : this.nodeList.machines[at]);
  }

  private claimProblem(pod: Pod, claims: readonly string[]): PodProblem | undefined {
    for (const claim of claims) {
      const user = this.exclusiveClaims.get(claim);
      if (user !== undefined && user !== keyOf(pod)) return { kind: 'claim-in-use', claim, user };
    }
    return undefined;
  }

  private existingNodeOf(machine: Machine): ExistingNode {
    const known = this.existingNodes.get(machine.name);
    if (known?.machine === machine) return known;
    const existing = new ExistingNode(machine, this.cluster);
    for (const pod of this.placedOn(machine)) existing.add(pod);
    this.existingNodes.set(machine.name, existing);
    return existing;
  }

  private topologyFor(pod: Pod, target: Machine): Topology {
    const current = this.machineNamed(pod.spec.nodeName ?? '');
    const swapped = [
      ...(current && current.name !== target.name ? [without(pod, current, this.cache)] : []),
      target,
    ].filter((machine) => !isSameForTopology(machine, this.machineNamed(machine.name), this.cache));
    const last = this.view;
    if (
      last?.swapped.length === swapped.length &&
      swapped.every((each, index) => isSameForTopology(each, last.swapped[index], this.cache))
    )
      return last.topology;
    const machines = new Map(this.changed);
    for (const machine of swapped) machines.set(machine.name, machine);
    const nodes = [...this.nodeList.nodes];
    for (const [name, machine] of machines)
      nodes[this.nodeList.positions.get(name) ?? nodes.length] = nodeInfoOf(machine, this.cache);
    const topology = new Topology(this.cluster, nodes);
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
function isSameForTopology(a: Machine, b: Machine | undefined, cache: Cache): boolean {
  if (a === b) return true;
  const textOf = (machine: Machine): string =>
    JSON.stringify([nodeInfoOf(machine, cache).labels, nodeInfoOf(machine, cache).taints]);
  return a.name === b?.name && a.pods === b.pods && textOf(a) === textOf(b);
}
