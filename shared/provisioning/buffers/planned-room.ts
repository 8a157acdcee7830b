// Free room is dealt out greedily, which cannot always repeat the packing that a node was bought for. So its claim
// remembers how many chunks of each shape it was meant to hold, and those are tried first. Real pods never see this.

import { remember } from '../../model/cache.ts';
import { orderOf } from '../../model/claim-records.ts';
import { groupBy, sumOf } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import type { NodeClaim } from '../../model/node-claim.ts';
import { ExistingNode } from '../../scheduling/existing-node.ts';
import { type NodeInfo, nodeInfoOf } from '../../scheduling/node-info.ts';
import { unmetClause, untoleratedTaint } from '../../scheduling/node-rules.ts';
import { podInfoOf } from '../../scheduling/pod-info.ts';
import { shapeOf } from '../../scheduling/shape.ts';
import { Topology, type TopologyCheck } from '../../scheduling/topology.ts';
import type { Machine, Snapshot } from '../../snapshot/types.ts';

const NONE: [string, number][] = [];
const recorded = new WeakMap<NodeClaim, [shape: string, count: number][]>();

export function berthsOf({ claim }: Machine): readonly [shape: string, count: number][] {
  return claim ? remember(recorded, claim, () => Object.entries(orderOf(claim)?.headroom ?? {})) : NONE;
}

interface Berth {
  room: ExistingNode;
  shape: string;
  count: number;
  /** The chunks that may have it. */
  taken: number;
}

/**
 * Gives each machine, as its only seats, the berths that are still of use. A seat is taken on trust, so the rules between
 * pods are checked here, and alike before and after a node joins: a berth that counted only while its node booted would
 * let another node go, and then have to be bought again.
 */
export function withBerths(snapshot: Snapshot, chunks: readonly Pod[]): Snapshot {
  const waiting = groupBy(chunks, shapeOf);
  const berths = snapshot.machines
    .filter((machine) => berthsOf(machine).length > 0 && machine.phase !== 'leaving' && machine.phase !== 'unusable')
    .flatMap((machine) => {
      const room = new ExistingNode(machine, snapshot.objects);
      return berthsOf(machine).map(([shape, count]): Berth => ({ room, shape, count, taken: 0 }));
    });
  if (berths.length === 0) return snapshot;

  const topology = new Topology(snapshot.objects, snapshot.machines.map(hostAfterDrains));
  const checks = new Map<string, TopologyCheck>();
  const fill = (berth: Berth): boolean => {
    const { room, shape, count, taken } = berth;
    const alike = waiting.get(shape) ?? [];
    const [chunk] = alike;
    if (!chunk || !suits(room, chunk)) return false;
    const check = remember(checks, shape, () => topology.checkFor(chunk, podInfoOf(chunk).required));
    const isTrusted = isAsBought(room.machine);
    while (berth.taken < count && alike.length > 0 && (isTrusted || !room.misfit(chunk)) && allows(check, room.host)) {
      alike.pop();
      room.add(chunk);
      topology.add(chunk, room.host);
      berth.taken++;
    }
    return berth.taken > taken;
  };
  // A spread or an affinity may refuse a berth until others are filled.
  let open = berths;
  while (open.filter(fill).length > 0) open = open.filter(({ taken, count }) => taken < count);

  const byMachine = groupBy(berths, ({ room }) => room.machine);
  const machines = snapshot.machines.map((machine) => {
    const seats = byMachine.get(machine)?.map(({ shape, taken }) => ({ shape, pods: Array<string>(taken).fill('') }));
    return seats ? { ...machine, seats } : machine;
  });
  return { ...snapshot, machines };
}

/** Until there is a node, the plan that bought it knows better than the least of its offerings. */
function isAsBought({ node, pods, seats }: Machine): boolean {
  return !node && pods.length <= sumOf(seats, (seat) => seat.pods.length);
}

/** A booting node's labels and taints are not final. */
function suits({ machine, host }: ExistingNode, chunk: Pod): boolean {
  const { tolerations, required } = podInfoOf(chunk);
  return (
    machine.phase === 'booting' ||
    !(untoleratedTaint(host.taints, tolerations) ?? unmetClause(required.node, host, false))
  );
}

/** A domain that EC2 has yet to choose was left open because any would do. */
function allows(check: TopologyCheck, host: NodeInfo): boolean {
  const misfit = check(host);
  return !misfit || ('key' in misfit && host.labels[misfit.key] === undefined && host.mayGain?.(misfit.key) === true);
}

function hostAfterDrains(machine: Machine): NodeInfo {
  return machine.phase === 'leaving' ? { ...nodeInfoOf(machine), pods: [] } : nodeInfoOf(machine);
}
