import { podsHashOf } from '../guards/consolidate-after.ts';
import { faultOf } from '../guards/repair.ts';
import { remember } from '../model/cache.ts';
import { groupBy } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import type { PlannedClaim, Proposal } from '../model/move.ts';
import { keyOf, needsReplacement } from '../model/pods.ts';
import { packPods } from '../packing/pack.ts';
import type { PackOptions } from '../packing/types.ts';
import { packHeadroom, stockedPurchaseOf } from '../provisioning/buffers/pack.ts';
import { bufferOf, chunksOf } from '../provisioning/buffers/pods.ts';
import { type Commitment, commitmentOf, withLeaving, withMove } from '../simulation/changes.ts';
import { successorOf } from '../simulation/kube-scheduler.ts';
import { scatter } from '../simulation/rescheduling.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { ClusterObjects, Snapshot } from '../snapshot/types.ts';

/** A search packs hundreds of times, and mostly few pods. */
const EFFORT = 0.2;

export interface Rehousing {
  replacements: PlannedClaim[];
  /** Set when some pod would be left without room. The replacements then serve the others. */
  refusal?: string;
  /** Set when a CapacityBuffer would lose room. That stops a consolidation, but no move that has to be made. */
  loss?: string;
}

export function podsToMove(candidates: readonly Candidate[]): Pod[] {
  return candidates.flatMap(({ machine }) => machine.pods.filter(needsReplacement));
}

export function proposalOf(candidates: readonly Candidate[], fields: Omit<Proposal, 'claims' | 'podsHash'>): Proposal {
  return {
    ...fields,
    claims: candidates.map(({ name }) => name),
    podsHash: podsHashOf(candidates.flatMap(({ machine }) => machine.pods)),
  };
}

/** For a move that is only being weighed. The names need only differ from those of real claims and of each other. */
export function trialOf(snapshot: Snapshot, proposal: Proposal): Commitment | undefined {
  let serial = snapshot.machines.length + snapshot.ledger.moves.length;
  return commitmentOf(snapshot, proposal, () => `planned-${serial++}`);
}

/**
 * What must be bought for these nodes' pods to find room, wherever the scheduler puts them first.
 * `snapshot.demand` must hold only pods that have room already. `closed` nodes are not relied on.
 */
export function rehouse(snapshot: Snapshot, candidates: readonly Candidate[], closed: ReadonlySet<string>): Rehousing {
  const trial = withLeaving(
    snapshot,
    candidates.map(({ name }) => name),
  );
  const { stranded, landings } = scatter(trial, trial.demand, new Set([...closed, ...unhealthyNodesOf(snapshot)]));
  if (stranded.length + chunksOf(snapshot).length === 0) return { replacements: [] };

  // The replacements' spreads and affinities must count the pods that land elsewhere.
  const arrivals = groupBy([...landings], ([, machine]) => machine.name);
  const gone = new Set(landings.keys());
  const machines = trial.machines.map((machine) => {
    const arrived = arrivals.get(machine.name)?.map(([pod]) => successorOf(pod, machine.name));
    if (arrived) return { ...machine, pods: [...machine.pods, ...arrived] };
    if (machine.phase === 'leaving') return { ...machine, pods: machine.pods.filter((pod) => !gone.has(pod)) };
    return machine.seats.length > 0 ? { ...machine, seats: [] } : machine;
  });
  const closedMachines = { has: () => true };
  return outcomeOf({ ...trial, machines, demand: stranded }, { closedMachines }, []);
}

/** Adds whatever the planner would buy on top once the move has begun, as for a preference that free room cannot meet. */
export function completed(snapshot: Snapshot, proposal: Proposal): Rehousing {
  const commitment = trialOf(snapshot, proposal);
  if (!commitment) return { replacements: [], refusal: 'the pool of its replacement cannot launch' };
  return outcomeOf(withMove(snapshot, commitment), {}, proposal.replacements);
}

function outcomeOf(snapshot: Snapshot, options: PackOptions, bought: readonly PlannedClaim[]): Rehousing {
  const packing = packPods(snapshot, { ...options, effort: EFFORT });
  const { launches, unschedulable: lost } = packHeadroom(snapshot, packing, { effort: EFFORT });
  const [first] = packing.unschedulable;
  const loss =
    lost[0] && `CapacityBuffer ${bufferOf(lost[0].pod)} would have nowhere to go: ${lost[0].reasons.join('; ')}`;
  const refusal = first && `pod ${keyOf(first.pod)} would have nowhere to go: ${first.reasons.join('; ')}`;
  return { replacements: [...bought, ...launches.map(stockedPurchaseOf)], refusal, loss };
}

const unhealthyNodes = new WeakMap<ClusterObjects, string[]>();

/** They may be repaired at any time, so their room is never counted on. */
function unhealthyNodesOf({ objects, machines, nowMs }: Snapshot): string[] {
  return remember(unhealthyNodes, objects, () =>
    machines.filter((machine) => faultOf(machine, nowMs)).map(({ name }) => name),
  );
}

/** An expired node may go though some of its pods have no room. Those must not count against later moves. */
export function withoutRoomless(snapshot: Snapshot): Snapshot {
  const { placements } = packPods(snapshot, { noLaunches: true });
  return { ...snapshot, demand: placements.map(({ pod }) => pod) };
}
