import { tenantsOf } from '../guards/consolidate-after.ts';
import { MoveGuard } from '../guards/node.ts';
import { LABEL } from '../model/names.ts';
import { packPods } from '../packing/pack.ts';
import type { Placement } from '../packing/types.ts';
import { packHeadroom } from '../provisioning/buffers/pack.ts';
import { withLeaving } from '../simulation/changes.ts';
import type { Member } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { Pass } from './pass.ts';
import { proposalOf } from './replacements.ts';

/** Each packs all headroom again. The search looks at the nodes that are left. */
const MOST_TRIALS = 20;

/** One move for each empty node, dearest first. It needs no search, so the planner does it on every pass. */
export function takeEmptyNodes(pass: Pass): void {
  const empty = pass.members().filter(({ machine }) => tenantsOf(machine.pods).length === 0);
  const guard = new MoveGuard(pass.snapshot, 'Empty');
  const indispensable = new Set<string>();
  let trials = 0;
  const canSpare = (member: Member): boolean => {
    const buffers = pass.buffersOn(member);
    if (buffers.length === 0) return true;
    // One node speaks for all of its kind.
    const { labels } = member.machine;
    const kind = [member.pool.name, labels[LABEL.instanceType], labels[LABEL.zone], ...buffers].join();
    if (indispensable.has(kind) || ++trials > MOST_TRIALS) return false;
    const placements = headroomWithout(pass.snapshot, [...guard.members, member]);
    if (placements) pass.noteHeadroom(placements);
    else indispensable.add(kind);
    return placements !== undefined;
  };

  for (const member of empty.sort((a, b) => b.machine.pricePerHour - a.machine.pricePerHour)) {
    if (!pass.isEligible(member, 'Empty')) continue;
    const refusal = guard.refusal(member);
    if (refusal) pass.keep(member, refusal);
    else if (canSpare(member)) guard.admit(member);
    else pass.keep(member);
  }
  for (const member of guard.members) {
    const savingsPerHour = member.machine.pricePerHour;
    pass.take(proposalOf([member], { reason: 'Empty', detail: 'it has no pods', replacements: [], savingsPerHour }), [
      member,
    ]);
  }
}

/** Where the chunks would be without these nodes, if all of them still had room. */
function headroomWithout(snapshot: Snapshot, going: readonly Member[]): Placement[] | undefined {
  const trial = withLeaving(
    snapshot,
    going.map(({ name }) => name),
  );
  const options = { noLaunches: true };
  const { placements, unschedulable } = packHeadroom(trial, packPods(trial, options), options);
  return unschedulable.length === 0 ? placements : undefined;
}
