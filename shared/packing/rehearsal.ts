// Domains are assigned before nodes are chosen, on assumptions. This checks the result on the nodes themselves.

import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import type { Misfit } from '../scheduling/misfit.ts';
import type { NodeInfo } from '../scheduling/node-info.ts';
import { podTermsOf } from '../scheduling/rules.ts';
import { Topology, type TopologyCheck } from '../scheduling/topology.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { Attempt } from './attempt.ts';
import type { Group } from './groups.ts';
import { podsOf } from './lots.ts';

export interface Stranded {
  group: Group;
  misfit: Misfit;
}

export interface Rehearsal {
  /** The planned pods that cannot be bound once every new node has joined. */
  stranded: Map<Pod, Stranded>;
  /** With the domains that the plan really opens. Undefined when no rule called for a rehearsal. */
  topology?: Topology;
}

export function rehearse(snapshot: Snapshot, { board, drafts }: Attempt): Rehearsal {
  const stranded = new Map<Pod, Stranded>();
  const hasRules = [...new Set(board.steps.values())].some(
    ({ group }) => podTermsOf(group.profile.required).length > 0,
  );
  if (!hasRules || !board.topology.expectsEmptyHost) return { stranded };

  const nodes = drafts.map((draft, index) => ({
    draft,
    host: draft.shelf.nodeInfoOf(draft.core[0], `(new node ${index})`),
  }));
  const topology = new Topology(snapshot, [...board.hosts, ...nodes.map(({ host }) => host)]);
  const hosts = new Map<Pod, NodeInfo>();
  for (const { group, host } of board.settled) topology.add(group.pod, host);
  for (const { draft, host } of nodes) {
    for (const daemon of draft.core[0].size.daemons) topology.add(daemon.pod, host);
    for (const pod of podsOf(draft.shares)) hosts.set(pod, host);
  }

  const checks = new Map<Group, TopologyCheck>();
  for (let waiting = [...board.steps], before = Infinity; waiting.length < before; ) {
    before = waiting.length;
    stranded.clear();
    waiting = waiting.filter(([pod, { group }]) => {
      const host = hosts.get(pod) ?? board.placements.get(pod)?.host;
      if (!host) throw new Error(`pod ${pod.metadata.name} was planned on no node`);
      const misfit = remember(checks, group, () => topology.checkFor(group.pod, group.profile.required))(host);
      if (misfit) stranded.set(pod, { group, misfit });
      else topology.add(group.pod, host);
      return misfit;
    });
  }
  return { stranded, topology };
}
