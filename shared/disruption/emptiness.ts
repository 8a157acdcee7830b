import { reschedulablePods } from '../guards/consolidate-after.ts';
import { MoveGuard } from '../guards/node.ts';
import { LABEL } from '../model/names.ts';
import { packPods } from '../packing/pack.ts';
import type { Placement } from '../packing/types.ts';
import { packHeadroom } from '../provisioning/buffers/pack.ts';
import { withLeaving } from '../simulation/changes.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { Pass } from './pass.ts';
import { proposalOf } from './replacements.ts';

/** Each packs all headroom again. The search looks at the nodes that are left. */
const MOST_TRIALS = 20;

/** One move for each empty node, dearest first. It needs no search, so the planner does it on every pass. */
export function takeEmptyNodes(pass: Pass): void {
  const empty = pass.candidates().filter(({ machine }) => reschedulablePods(machine.pods).length === 0);
  const guard = new MoveGuard(pass.snapshot, 'Empty');
  const indispensable = new Set<string>();
  let trials = 0;
  const canSpare = (candidate: Candidate): boolean => {
    const buffers = pass.buffersOn(candidate);
    if (buffers.length === 0) return true;
    // One node speaks for all of its kind.
    const { labels } = candidate.machine;
    const kind = [candidate.pool.name, labels[LABEL.instanceType], labels[LABEL.zone], ...buffers].join();
    if (indispensable.has(kind) || ++trials > MOST_TRIALS) return false;
    const placements = headroomWithout(pass.snapshot, [...guard.candidates, candidate]);
    if (placements) pass.noteHeadroom(placements);
    else indispensable.add(kind);
    return placements !== undefined;
  };

  for (const candidate of empty.sort((a, b) => b.machine.pricePerHour - a.machine.pricePerHour)) {
    if (!pass.isEligible(candidate, 'Empty')) continue;
    const refusal = guard.refusal(candidate);
    if (refusal) pass.keep(candidate, refusal);
    else if (canSpare(candidate)) guard.admit(candidate);
    else pass.keep(candidate);
  }
  for (const candidate of guard.candidates) {
    const savingsPerHour = candidate.machine.pricePerHour;
    pass.take(
      proposalOf([candidate], { reason: 'Empty', detail: 'it has no pods', replacements: [], savingsPerHour }),
      [candidate],
    );
  }
}

/** Where the chunks would be without these nodes, if all of them still had room. */
function headroomWithout(snapshot: Snapshot, going: readonly Candidate[]): Placement[] | undefined {
  const trial = withLeaving(
    snapshot,
    going.map(({ name }) => name),
  );
  const options = { noLaunches: true };
  const { placements, unschedulable } = packHeadroom(trial, packPods(trial, options), options);
  return unschedulable.length === 0 ? placements : undefined;
}
