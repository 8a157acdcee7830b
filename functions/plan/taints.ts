import type { Decision } from '../../shared/lifecycle/decide.ts';
import { taintChange } from '../../shared/lifecycle/node-patches.ts';
import { placementTaints } from '../../shared/lifecycle/placement-taints.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { NODES } from '../adapters/kube/kinds.ts';
import type { Committer } from './commit.ts';
import type { PlanContext } from './context.ts';
import { CONCURRENT_WRITES } from './context.ts';

/** Sets and lifts the taints that say where pods should go. */
export async function reconcileTaints(
  { kube, request }: PlanContext,
  { ledger: { moves } }: Committer,
  snapshot: Snapshot,
  { admitted, packing }: Decision,
): Promise<void> {
  const started = admitted.filter(({ move }) => moves.some(({ id }) => id === move.id));
  const wantedOn = placementTaints(snapshot, { moves, started, packing, isSweep: request.isSweep });
  const changed = snapshot.objects.nodes.filter((node) => taintChange(node, wantedOn(node.metadata.name)));
  await forEachLimited(changed, CONCURRENT_WRITES, (node) =>
    kube.update(NODES, node, (current) => taintChange(current, wantedOn(node.metadata.name))),
  );
}
