import { isConsolidating, nextToGo } from '../../shared/disruption/next-to-go.ts';
import type { Decision } from '../../shared/lifecycle/decide.ts';
import { nextToGoTaint, nextToGoUntaint } from '../../shared/lifecycle/node-patches.ts';
import { simulate } from '../../shared/simulation/simulate.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { NODES } from '../adapters/kube/kinds.ts';
import type { Committer } from './commit.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

/** Taints the nodes that are next to go when a move starts, 15 s before its first eviction, and untaints them afterwards. */
export async function markNextToGo(
  { kube }: PlanContext,
  { ledger: { moves } }: Committer,
  snapshot: Snapshot,
  admitted: Decision['admitted'],
): Promise<void> {
  const started = admitted.filter(({ move }) => move.reason !== 'Empty' && moves.some(({ id }) => id === move.id));
  const isWanted = isConsolidating(moves, snapshot.nowMs);
  if (isWanted && started.length === 0) return;
  const marked = isWanted ? nextToGo(simulate(snapshot, { moves: started }).snapshot) : new Set();
  const changes = snapshot.objects.nodes.flatMap((node) => {
    const change = marked.has(node.metadata.name) ? nextToGoTaint : nextToGoUntaint;
    return change(node) ? { node, change } : [];
  });
  await forEachLimited(changes, CONCURRENT_WRITES, ({ node, change }) => kube.update(NODES, node, change));
}
