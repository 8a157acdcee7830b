// Domains are assigned before nodes are chosen, on assumptions. This checks the result on the nodes themselves.

import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import type { Misfit } from '../scheduling/misfit.ts';
import type { NodeInfo } from '../scheduling/node-info.ts';
import { podTermsOf } from '../scheduling/rules.ts';
import { Topology, type TopologyCheck } from '../scheduling/topology.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { PlacedPods } from './placed-pods.ts';
import type { PodGroup } from './pod-groups.ts';
import { type NewNode, podsOf } from './pod-items.ts';

/** The placed pods that the scheduler would refuse once every new node has joined. */
export type Unbindable = Map<Pod, { group: PodGroup; misfit: Misfit }>;

/** `topology` has the domains that the plan really opens. It is undefined when no rule needed checking. */
export function verify(
  snapshot: Snapshot,
  placed: PlacedPods,
  newNodes: readonly NewNode[],
): { unbindable: Unbindable; topology?: Topology } {
  const unbindable: Unbindable = new Map();
  const hasRules = [...new Set(placed.tentative.values())].some(
    ({ group }) => podTermsOf(group.info.required).length > 0,
  );
  if (!hasRules || !placed.topology.expectsEmptyNode) return { unbindable };

  const added = newNodes.map(({ contents, options: [option] }, index) => ({
    contents,
    option,
    node: option.toNode(`(new node ${index})`),
  }));
  const topology = new Topology(snapshot, [...placed.nodes, ...added.map(({ node }) => node)]);
  const nodeByPod = new Map<Pod, NodeInfo>();
  for (const { pod, node } of placed.awaitedDaemons) topology.add(pod, node);
  for (const { group, node } of placed.fixed) topology.add(group.pod, node);
  for (const { contents, option, node } of added) {
    for (const daemon of option.size.daemons) topology.add(daemon.pod, node);
    for (const pod of podsOf(contents)) nodeByPod.set(pod, node);
  }

  const checks = new Map<PodGroup, TopologyCheck>();
  for (let waiting = [...placed.tentative], before = Infinity; waiting.length < before; ) {
    before = waiting.length;
    unbindable.clear();
    waiting = waiting.filter(([pod, { group }]) => {
      const node = nodeByPod.get(pod) ?? placed.onExistingNodes.get(pod)?.info;
      if (!node) throw new Error(`pod ${pod.metadata.name} was planned on no node`);
      const misfit = remember(checks, group, () => topology.checkFor(group.pod, group.info.required))(node);
      if (misfit) unbindable.set(pod, { group, misfit });
      else topology.add(group.pod, node);
      return misfit;
    });
  }
  return { unbindable, topology };
}
