// Each pool has an allowance of its own, unless it shares pods with another.

import { groupBy } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import { type NewNode, podsOf } from '../pod-items.ts';
import { heavierPoolsOf } from './weights.ts';
import type { Workload } from './workloads.ts';

/**
 * Names the group of each node's pool. Pools are in one group if one overflows into the other, a workload uses both, or
 * a pod has moved between them, so `nodes` are those from before and after the moves.
 */
export function poolGrouper(
  nodes: readonly NewNode[],
  workloads: ReadonlyMap<Pod, Workload>,
): (node: NewNode) => string {
  const parents = new Map<string, string>();
  const rootOf = (name: string): string => {
    const parent = parents.get(name);
    return parent === undefined ? name : rootOf(parent);
  };
  const join = (a: string, b: string): void => {
    if (rootOf(a) !== rootOf(b)) parents.set(rootOf(a), rootOf(b));
  };
  const byPool = groupBy(nodes, ({ pool }) => pool.name);
  const firstPools = new Map<Workload | Pod, string>();
  for (const [name, own] of byPool)
    for (const node of own) {
      for (const heavier of heavierPoolsOf(node)) if (byPool.has(heavier)) join(name, heavier);
      for (const pod of podsOf(node.contents)) {
        const owner = workloads.get(pod) ?? pod;
        join(name, firstPools.get(owner) ?? name);
        firstPools.set(owner, name);
      }
    }
  return ({ pool }) => rootOf(pool.name);
}
