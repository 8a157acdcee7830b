import { type Cache, remember } from '../model/cache.ts';
import { append } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { isFinished } from '../model/pods.ts';
import type { ClusterObjects, SchedulingInputs } from '../snapshot/types.ts';
import type { NodeInfo } from './node-info.ts';
import { podInfoOf } from './pod-info.ts';
import { type NamespaceLabels, PodIndex, type PodSelector, SelectorIndex } from './pod-selector.ts';
import type { PodTerm } from './rules.ts';

/** A bound pod, and the `Machine.pods` that it is in. Copies of a machine share that list. */
interface BoundPod {
  pod: Pod;
  list: readonly Pod[];
}

/** Finds the node that has a list of pods, among those of one version of the cluster. */
export type NodeFinder = (list: readonly Pod[]) => NodeInfo | undefined;

export function boundPodsOf({ objects, cache }: SchedulingInputs): BoundPods {
  return cache.get(boundPodsOf, objects, () => new BoundPods(objects, cache));
}

/** The bound pods by label and by anti-affinity term. It is built once and serves every copy of a snapshot. */
export class BoundPods {
  readonly namespaceLabels: NamespaceLabels;
  /** Their required anti-affinity terms. */
  readonly antiAffinities: SelectorIndex<PodTerm>;
  private readonly owners = new Map<string, BoundPod[]>();
  private readonly seen = new WeakSet<readonly Pod[]>();
  private readonly index = new PodIndex<BoundPod>(({ pod }) => pod);
  /** Most plans have no selector, so the index by label waits for the first. */
  private readonly unindexed: (readonly Pod[])[] = [];
  /** The lists of the first nodes seen. Simulated versions of the cluster differ from them in few places. */
  private usual?: { lists: (readonly Pod[])[]; positions: Map<readonly Pod[], number> };

  constructor(
    objects: ClusterObjects,
    private readonly cache: Cache,
  ) {
    const named = (name: string): Record<string, string> => ({ 'kubernetes.io/metadata.name': name });
    const labels = new Map(
      objects.namespaces.map(({ metadata }) => [metadata.name, { ...metadata.labels, ...named(metadata.name) }]),
    );
    this.namespaceLabels = (name) => remember(labels, name, () => named(name));
    this.antiAffinities = new SelectorIndex(this.namespaceLabels);
  }

  /** Also indexes the pods of these nodes. */
  nodeFinderFor(nodes: readonly NodeInfo[]): NodeFinder {
    if (!this.usual) {
      const lists = nodes.map(({ pods }) => pods);
      for (const list of lists) this.include(list);
      this.usual = { lists, positions: new Map(lists.map((list, at) => [list, at])) };
    }
    const { lists, positions } = this.usual;
    const unusual = new Map<readonly Pod[], NodeInfo>();
    nodes.forEach((node, at) => {
      if (node.pods === lists[at] || node.pods.length === 0) return;
      this.include(node.pods);
      unusual.set(node.pods, node);
    });
    return (list) => {
      const node = nodes[positions.get(list) ?? nodes.length];
      return node?.pods === list ? node : unusual.get(list);
    };
  }

  ownersOf(term: PodTerm): readonly BoundPod[] {
    return this.owners.get(term.id) ?? [];
  }

  /** Includes every pod that the selector selects. */
  candidates(selector: PodSelector): readonly BoundPod[] {
    for (const list of this.unindexed.splice(0))
      for (const bound of unfinishedIn(list, this.cache)) this.index.add(bound);
    return this.index.candidates(selector);
  }

  private include(list: readonly Pod[]): void {
    if (list.length === 0 || this.seen.has(list)) return;
    this.seen.add(list);
    this.unindexed.push(list);
    // Most lists are the same in the next pass, which then need not read their pods again.
    for (const { pod, term } of this.cache.get(antiAffinitiesOf, list, () => antiAffinitiesOf(list, this.cache))) {
      if (!this.owners.has(term.id)) this.antiAffinities.add(term.selector, term);
      append(this.owners, term.id, { pod, list });
    }
  }
}

function unfinishedIn(list: readonly Pod[], cache: Cache): BoundPod[] {
  return cache.get(unfinishedIn, list, () => list.filter((pod) => !isFinished(pod)).map((pod) => ({ pod, list })));
}

/** The required terms of the pods that have not finished. Few pods have any, and the others are not read in full. */
export function antiAffinitiesOf(pods: readonly Pod[], cache: Cache): { pod: Pod; term: PodTerm }[] {
  return pods
    .filter((pod) => pod.spec.affinity?.podAntiAffinity && !isFinished(pod))
    .flatMap((pod) => podInfoOf(pod, cache).required.antiAffinities.map((term) => ({ pod, term })));
}
