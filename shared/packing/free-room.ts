import type { Pod } from '../model/kube.ts';
import { bulkOf } from '../model/resources.ts';
import type { ExistingNode } from '../scheduling/existing-node.ts';
import type { Misfit } from '../scheduling/misfit.ts';
import { nodeMisfit } from '../scheduling/node-rules.ts';
import type { TopologyCheck } from '../scheduling/topology.ts';
import type { RuleSet } from './pod-groups.ts';

/** Machines that are ready come first, and of those the fullest, which keeps large gaps for large pods. */
export function fullestFirst(nodes: readonly ExistingNode[]): ExistingNode[] {
  return nodes
    .map((node) => ({ node, isNew: Number(node.machine.phase !== 'ready'), free: bulkOf(node.free) }))
    .sort((a, b) => a.isNew - b.isNew || a.free - b.free)
    .map(({ node }) => node);
}

/** Gives one group's pods to the nodes that have room, in turn, so that replicas do not pile up on one. */
export class FreeRoomScan {
  private unvisited = 0;
  /** Nodes that took a pod, or might once other pods have been placed. */
  private readonly again: ExistingNode[] = [];
  private cursor = 0;

  constructor(
    private readonly ruleSet: RuleSet,
    private readonly check: TopologyCheck,
    private readonly nodes: readonly ExistingNode[],
  ) {}

  find(pod: Pod): ExistingNode | undefined {
    const { group, nodeRules } = this.ruleSet;
    while (this.unvisited < this.nodes.length) {
      const node = this.nodes[this.unvisited++];
      if (!node?.hasRoomFor(group.info.requests) || nodeMisfit(nodeRules, node.info)) continue;
      const misfit = this.check(node.info) ?? node.misfit(pod);
      if (!misfit || isTemporary(misfit)) this.again.push(node);
      if (!misfit) return node;
    }
    for (let left = this.again.length; left > 0; left--) {
      this.cursor %= this.again.length;
      const node = this.again[this.cursor];
      const misfit = node && (this.check(node.info) ?? node.misfit(pod));
      if (misfit && !isTemporary(misfit)) this.again.splice(this.cursor, 1);
      else this.cursor++;
      if (!misfit) return node;
    }
    return undefined;
  }
}

/** Whether a later pod of the group may fit. Replicas differ in their volumes, so one may attach where another cannot. */
function isTemporary(misfit: Misfit): boolean {
  return misfit.kind === 'spread' || misfit.kind === 'affinity' || misfit.kind === 'attachments';
}
