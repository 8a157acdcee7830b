// Carries a plan out before the sandbox's scheduler, which shares no fitting code with the planner.

import { bestPlan } from '../../../shared/packing/best-plan.ts';
import { OfferingFilter } from '../../../shared/packing/offering-filter.ts';
import { groupDemand } from '../../../shared/packing/pod-groups.ts';
import { newNode, World } from '../../shared/packing/proof/world.ts';

/** Joins every new node, then offers each pod its node again and again until no further one is accepted. */
export function refusalsOf(snapshot, { launches, placements }) {
  const world = new World(snapshot);
  const faults = [];
  const nodeOf = new Map(placements.map(({ pod, machine }) => [pod, machine]));
  for (const [index, launch] of launches.entries()) {
    const name = `new-${index}`;
    const refusal = world.join(newNode(snapshot, name, launch, launch.offerings[0]));
    if (refusal) faults.push(refusal);
    for (const pod of launch.pods) {
      if (nodeOf.has(pod)) faults.push(`${pod.metadata.name} is placed twice`);
      nodeOf.set(pod, name);
    }
  }
  let waiting = [...new Set([...plannedOrder(snapshot).filter((pod) => nodeOf.has(pod)), ...nodeOf.keys()])];
  for (let before = Infinity; waiting.length < before; ) {
    before = waiting.length;
    waiting = waiting.filter((pod) => {
      const isRefused = world.whyNot(pod, nodeOf.get(pod)) !== undefined;
      if (!isRefused) world.state.place(pod, nodeOf.get(pod));
      return isRefused;
    });
  }
  const [first] = waiting;
  if (first)
    faults.push(`${waiting.length} pods cannot be bound; the first: ${world.whyNot(first, nodeOf.get(first))}`);
  return faults;
}

/**
 * A plan promises that some order of binding works. With thousands of pods that count each other, none can be searched
 * for, so the planner is asked for its own. It is only a hint: the scheduler still judges every binding.
 */
function plannedOrder(snapshot) {
  const { groups } = groupDemand(snapshot);
  const filter = new OfferingFilter(snapshot, groups);
  const { onExistingNodes, tentative } = bestPlan({ snapshot, options: {}, groups, filter: () => filter }).placed;
  return [...[...onExistingNodes.keys()].filter((pod) => !tentative.has(pod)), ...tentative.keys()];
}
