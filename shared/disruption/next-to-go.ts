// kube-scheduler likes the emptiest nodes, which are the ones that consolidation wants next. Pods that land there are
// evicted a second time, and delay the node's removal meanwhile. A soft taint sends them to the nodes that will stay.

import { disruptionCostOf } from '../guards/disruption-cost.ts';
import { nodeBlockers } from '../guards/node.ts';
import { PdbTally } from '../guards/pdbs.ts';
import { groupBy } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import type { Move } from '../model/move.ts';
import { LABEL } from '../model/names.ts';
import { isReschedulable } from '../model/pods.ts';
import { type Resources, sumResources } from '../model/resources.ts';
import { ExistingNode, subtract } from '../scheduling/existing-node.ts';
import { podInfoOf } from '../scheduling/pod-info.ts';
import { requestsOf } from '../scheduling/requests.ts';
import { simulateRescheduling } from '../simulation/rescheduling.ts';
import { candidateOf } from '../snapshot/candidates.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { MOVE_TIMEOUT_MS } from './recheck.ts';

/** Each taint takes two writes, and the moves of one search seldom remove more nodes. */
const MOST_TAINTED = 100;

/** Whether the taints are still of use. A drain that is blocked does not keep them. */
export function isConsolidating(moves: readonly Move[], nowMs: number): boolean {
  return moves.some(({ reason, startedAtMs }) => reason === 'Underutilized' && nowMs - startedAtMs < MOVE_TIMEOUT_MS);
}

/** The names of the nodes that the pods of the snapshot's moves should avoid. It decides no removal. */
export function nextToGo(snapshot: Snapshot): Set<string> {
  const moving = snapshot.demand.filter(({ spec }) => spec.nodeName);
  // The scheduler weighs a soft taint above a pod's own preferences.
  if (moving.some((pod) => podInfoOf(pod, snapshot.cache).preferred.length > 0)) return new Set();
  const pools = groupBy(snapshot.machines, ({ ours, poolName }) => ours && poolName);
  pools.delete(false);
  const tainted = [...pools.values()]
    .flatMap((machines) => emptiableNodes(snapshot, machines, moving))
    .sort((a, b) => savingPerPod(b) - savingPerPod(a))
    .slice(0, MOST_TAINTED);
  const names = new Set(tainted.map(({ name }) => name));
  // The moves launch room only for the pods that would find none without the taints.
  const leavesPodsOut =
    names.size > 0 && simulateRescheduling(snapshot, moving, { avoided: names }).unschedulable.length > 0;
  return leavesPodsOut ? new Set() : names;
}

/** The nodes that are cheapest to empty, as many as the rest of their pool has room for in all. */
function emptiableNodes(snapshot: Snapshot, machines: readonly Machine[], moving: readonly Pod[]): Machine[] {
  const freeOn = (machine: Machine): Resources => new ExistingNode(machine, snapshot).free;
  const staying = machines.filter(({ phase }) => phase !== 'leaving' && phase !== 'unusable');
  const names = new Set(machines.map(({ name }) => name));
  const arriving = moving.filter(({ spec }) => names.has(spec.nodeName ?? ''));
  const pdbs = new PdbTally(snapshot, snapshot.machines);
  let left = subtract(sumResources(staying.map(freeOn)), sumResources(arriving.map(requestsOf)));
  const emptiable: Machine[] = [];
  const zones = groupBy(staying, ({ labels }) => labels[LABEL.zone]);
  const ranked = staying.map((machine) => ({ machine, rate: savingPerPod(machine) })).sort((a, b) => b.rate - a.rate);
  for (const { machine } of ranked) {
    const after = subtract(
      left,
      sumResources([freeOn(machine), ...machine.pods.filter(isReschedulable).map(requestsOf)]),
    );
    // A zone's last node may be kept for the spread of its replicas.
    const hasNeighbour = zones
      .get(machine.labels[LABEL.zone])
      ?.some((other) => other !== machine && !emptiable.includes(other));
    const candidate =
      hasNeighbour && Object.values(after).every((amount) => amount >= 0) && candidateOf(snapshot, machine);
    if (!candidate || nodeBlockers(snapshot, candidate, 'Underutilized').length > 0 || pdbs.blocker(machine)) continue;
    left = after;
    if (emptiable.push(machine) === MOST_TAINTED) break;
  }
  return emptiable;
}

function savingPerPod(machine: Machine): number {
  return machine.pricePerHour / disruptionCostOf(machine);
}
