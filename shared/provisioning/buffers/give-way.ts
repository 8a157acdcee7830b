// Under a limit, a node that holds only headroom must not keep a real pod from getting one of its own.

import { reschedulablePods } from '../../guards/consolidate-after.ts';
import { optOuts } from '../../guards/node.ts';
import { packPods } from '../../packing/pack.ts';
import type { Packing, PackOptions } from '../../packing/types.ts';
import { withoutMachines } from '../../simulation/without.ts';
import { candidateOf } from '../../snapshot/candidates.ts';
import type { Machine, Snapshot } from '../../snapshot/types.ts';
import { isStatic } from '../static-pools/replicas.ts';
import { type Headroom, packHeadroom, withLaunched } from './pack.ts';
import { chunksOf } from './pods.ts';

const EFFORT = 0.1;
const GIVES_WAY = 'real pods need what the limits have left, and come first';

/** The headroom to keep. While real pods wait for it to give way, it buys nothing under their limit, and leaves the nodes in their way empty. */
export function planHeadroom(snapshot: Snapshot, packing: Packing, options: PackOptions = {}): Headroom {
  const yielding = chunksOf(snapshot).length > 0 ? nodesInTheWay(snapshot, packing) : [];
  if (yielding.length === 0) return packHeadroom(snapshot, packing, options);
  const closedMachines = new Set(yielding.map(({ name }) => name));
  const pools = snapshot.pools.map((pool) =>
    hasClusterLimit(snapshot) || yielding.some(({ poolName }) => poolName === pool.name)
      ? { ...pool, problems: [...pool.problems, GIVES_WAY] }
      : pool,
  );
  return packHeadroom({ ...snapshot, pools }, packing, { ...options, closedMachines });
}

function hasClusterLimit({ policy }: Snapshot): boolean {
  return Object.keys(policy.limits).length > 0;
}

/** Whether it is going, or could go as Empty in time. Waiting for any other would help nobody. */
function mayYield(snapshot: Snapshot, machine: Machine): boolean {
  const candidate = candidateOf(snapshot, machine);
  if (!candidate || reschedulablePods(machine.pods).length > 0) return false;
  const isKept =
    candidate.pool.object.spec.disruption?.consolidateAfter === 'Never' ||
    optOuts(candidate, 'Empty', snapshot.nowMs).length > 0;
  return machine.phase === 'leaving' || !isKept;
}

/** The fewest nodes without pods whose share of the limits would let more real pods launch. */
function nodesInTheWay(snapshot: Snapshot, { unschedulable, placements, launches }: Packing): Machine[] {
  if (unschedulable.length === 0) return [];
  const limited = snapshot.pools
    .filter((pool) => !isStatic(pool) && (hasClusterLimit(snapshot) || Object.keys(pool.limits).length > 0))
    .map(({ name }) => name);
  const awaited = new Set(placements.map(({ machine }) => machine));
  const idle = snapshot.machines.filter(
    (machine) => limited.includes(machine.poolName ?? '') && !awaited.has(machine.name) && mayYield(snapshot, machine),
  );
  if (idle.length === 0) return [];

  const waiting = { ...withLaunched(snapshot, launches), demand: unschedulable.map(({ pod }) => pod) };
  const best = packWithout(waiting, idle);
  if (best.launches.length === 0 || packWithout(waiting, []).unschedulable.length <= best.unschedulable.length)
    return [];
  const pools = new Set(best.launches.map(({ poolName }) => poolName));
  const isLeaving = ({ phase }: Machine): number => Number(phase === 'leaving');
  const candidates = idle
    .filter(({ poolName = '' }) => hasClusterLimit(snapshot) || pools.has(poolName))
    .sort((a, b) => isLeaving(b) - isLeaving(a) || b.pricePerHour - a.pricePerHour);
  let [tooFew, enough] = [0, candidates.length];
  while (enough - tooFew > 1) {
    const count = Math.floor((tooFew + enough) / 2);
    if (packWithout(waiting, candidates.slice(0, count)).unschedulable.length > best.unschedulable.length)
      tooFew = count;
    else enough = count;
  }
  return candidates.slice(0, enough);
}

function packWithout(snapshot: Snapshot, gone: readonly Machine[]): Packing {
  return packPods(withoutMachines(snapshot, gone), { closedMachines: { has: () => true }, effort: EFFORT });
}
