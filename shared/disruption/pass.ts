import { reschedulablePods } from '../guards/consolidate-after.ts';
import { nodeRefusals } from '../guards/node.ts';
import { withSurgeNote } from '../guards/surge/progress.ts';
import { groupBy } from '../model/collections.ts';
import type { Move, Proposal } from '../model/move.ts';
import { keyOf } from '../model/pods.ts';
import type { Packing, Placement } from '../packing/types.ts';
import { planHeadroom } from '../provisioning/buffers/give-way.ts';
import { bufferOf } from '../provisioning/buffers/pods.ts';
import { refillRefusal } from '../provisioning/buffers/refills.ts';
import { withMove } from '../simulation/changes.ts';
import { type Candidate, candidateOf } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { trialOf, withoutRoomless } from './replacements.ts';

/** One round of looking for moves. Each move that it takes is part of the cluster in which it looks for the next. */
export class Pass {
  readonly proposals: Proposal[] = [];
  /** By machine name: why it stays, for those that were considered. */
  readonly kept = new Map<string, string[]>();
  snapshot: Snapshot;
  private readonly taken = new Set<string>();
  private readonly awaited: Map<string, string>;
  /** By machine name: the chunks of CapacityBuffers that have their room on it. */
  private berths = new Map<string, Placement[]>();

  /**
   * `packing` is the plan for the snapshot's demand, and its launches are not counted on. Room that it or a
   * CapacityBuffer has now is not free.
   */
  constructor(snapshot: Snapshot, packing: Packing) {
    const { placements } = planHeadroom(snapshot, { ...packing, launches: [] }, { noLaunches: true });
    const demand = packing.placements.map(({ pod }) => pod);
    this.snapshot = { ...snapshot, demand, chunks: placements.map(({ pod }) => pod) };
    this.awaited = new Map(packing.placements.map(({ pod, machine }) => [machine, keyOf(pod)]));
    this.noteHeadroom(placements);
  }

  noteHeadroom(placements: readonly Placement[]): void {
    this.berths = groupBy(placements, ({ machine }) => machine);
  }

  /** The keys of the CapacityBuffers that have room on it. */
  buffersOn({ machine }: Candidate): string[] {
    return [...new Set(this.berths.get(machine.name)?.map(({ pod }) => bufferOf(pod)))];
  }

  /** Whether it holds anything that cheaper nodes might. Under WhenEmpty, headroom stays where it is. */
  isOccupied({ machine, pool }: Candidate): boolean {
    const movesHeadroom = pool.object.spec.disruption?.consolidationPolicy !== 'WhenEmpty';
    return reschedulablePods(machine.pods).length > 0 || (movesHeadroom && this.berths.has(machine.name));
  }

  /** The nodes of ours in valid pools that no move of this pass has taken. */
  candidates(): Candidate[] {
    return this.snapshot.machines.flatMap((machine) =>
      this.taken.has(machine.name) ? [] : (candidateOf(this.snapshot, machine) ?? []),
    );
  }

  /** Records the reasons when the node may not go. */
  isEligible(candidate: Candidate, reason: Move['reason'], prefix?: string): boolean {
    const refusals = nodeRefusals(this.snapshot, candidate, reason);
    const rest = reason === 'Underutilized' && refillRefusal(this.snapshot, candidate.name);
    if (rest) refusals.push(rest);
    const pod = this.awaited.get(candidate.machine.name);
    if (refusals.length === 0 && pod && reason !== 'Expired') refusals.push(`pod ${pod} is about to need its room`);
    if (refusals.length > 0)
      this.keep(candidate, ...refusals.map((text) => (prefix ? `${prefix}, but ${text}` : text)));
    return refusals.length === 0;
  }

  keep(candidate: Candidate, ...reasons: string[]): void {
    const buffers = this.buffersOn(candidate).map((key) => `it holds headroom for CapacityBuffer ${key}`);
    this.kept.set(candidate.machine.name, [...reasons, ...buffers]);
  }

  take(proposal: Proposal, candidates: readonly Candidate[]): void {
    const commitment = trialOf(this.snapshot, proposal);
    if (!commitment) return;
    const machines = candidates.map(({ machine }) => machine);
    this.proposals.push({ ...proposal, detail: withSurgeNote(proposal.detail, this.snapshot, machines) });
    const next = withMove(this.snapshot, commitment);
    this.snapshot = proposal.reason === 'Expired' ? withoutRoomless(next) : next;
    for (const { name } of commitment.claims.map((claim) => claim.metadata)) this.taken.add(name);
    for (const { machine } of candidates) {
      this.taken.add(machine.name);
      this.kept.delete(machine.name);
    }
  }
}
