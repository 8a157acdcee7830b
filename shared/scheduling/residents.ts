import type { Cache } from '../model/cache.ts';
import { remember } from '../model/cache.ts';
import { append } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { isFinished } from '../model/pods.ts';
import type { Cluster, ClusterObjects } from '../snapshot/types.ts';
import type { NodeInfo } from './node-info.ts';
import { podInfoOf } from './pod-info.ts';
import { type NamespaceLabels, PodIndex, type PodSelector, SelectorIndex } from './pod-selector.ts';
import type { PodTerm } from './rules.ts';

/** A bound pod, and the `Machine.pods` that it is in. Copies of a machine share that list. */
export interface Resident {
  pod: Pod;
  list: readonly Pod[];
}

/** One list's pods that have not finished, and their required anti-affinity terms. */
interface Roll {
  residents: Resident[];
  repelling: { term: PodTerm; resident: Resident }[];
}

/** The host that has a list of pods, among those of one version of the cluster. */
export type HostFinder = (list: readonly Pod[]) => NodeInfo | undefined;

export function residentsOf({ objects, cache }: Cluster): Residents {
  return cache.get(residentsOf, objects, () => new Residents(objects, cache));
}

/** The bound pods by label and by anti-affinity term. It is built once and serves every copy of a snapshot. */
export class Residents {
  readonly namespaceLabels: NamespaceLabels;
  /** Their required anti-affinity terms. */
  readonly repellers: SelectorIndex<PodTerm>;
  private readonly holders = new Map<string, Resident[]>();
  private readonly seen = new WeakSet<readonly Pod[]>();
  private readonly index = new PodIndex<Resident>(({ pod }) => pod);
  /** Most plans have no selector, so the index by label waits for the first. */
  private readonly unindexed: Roll[] = [];
  /** The lists of the first hosts seen. A search's versions of the cluster differ from them in few places. */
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
    this.repellers = new SelectorIndex(this.namespaceLabels);
  }

  /** Takes in the pods of these hosts. */
  house(hosts: readonly NodeInfo[]): HostFinder {
    if (!this.usual) {
      const lists = hosts.map(({ pods }) => pods);
      for (const list of lists) this.include(list);
      this.usual = { lists, positions: new Map(lists.map((list, at) => [list, at])) };
    }
    const { lists, positions } = this.usual;
    const unusual = new Map<readonly Pod[], NodeInfo>();
    hosts.forEach((host, at) => {
      if (host.pods === lists[at] || host.pods.length === 0) return;
      this.include(host.pods);
      unusual.set(host.pods, host);
    });
    return (list) => {
      const host = hosts[positions.get(list) ?? hosts.length];
      return host?.pods === list ? host : unusual.get(list);
    };
  }

  holding(term: PodTerm): readonly Resident[] {
    return this.holders.get(term.id) ?? [];
  }

  /** Includes every pod that the selector selects. */
  candidates(selector: PodSelector): readonly Resident[] {
    for (const { residents } of this.unindexed.splice(0)) for (const resident of residents) this.index.add(resident);
    return this.index.candidates(selector);
  }

  private include(list: readonly Pod[]): void {
    if (list.length === 0 || this.seen.has(list)) return;
    this.seen.add(list);
    const roll = this.cache.get(rollOf, list, () => rollOf(list, this.cache));
    this.unindexed.push(roll);
    for (const { term, resident } of roll.repelling) {
      if (!this.holders.has(term.id)) this.repellers.add(term.selector, term);
      append(this.holders, term.id, resident);
    }
  }
}

function rollOf(list: readonly Pod[], cache: Cache): Roll {
  const roll: Roll = { residents: [], repelling: [] };
  for (const pod of list) {
    if (isFinished(pod)) continue;
    const resident = { pod, list };
    roll.residents.push(resident);
    if (!pod.spec.affinity?.podAntiAffinity) continue;
    for (const term of podInfoOf(pod, cache).required.antiAffinities) roll.repelling.push({ term, resident });
  }
  return roll;
}
