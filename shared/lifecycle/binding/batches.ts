// Which bindings may be sent at the same time.

import { remember } from '../../model/cache.ts';
import type { Pod } from '../../model/kube.ts';
import { podInfoOf } from '../../scheduling/pod-info.ts';
import { SelectorIndex } from '../../scheduling/pod-selector.ts';
import { residentsOf } from '../../scheduling/residents.ts';
import type { PodTerm } from '../../scheduling/rules.ts';
import type { ClusterObjects } from '../../snapshot/types.ts';
import type { Binding } from './plan.ts';

/** Bindings that spreads and affinities tie together. Its later waves are safe only once its earlier ones are made. */
export interface Lane {
  mergedInto?: Lane;
}

export type Wave = { binding: Binding; lane: Lane }[];

/** Keeps the order within each lane, where an ordered binding has a wave to itself. */
export function wavesOf(bindings: readonly Binding[], objects: ClusterObjects): Wave[] {
  const laneOf = laneFinder(bindings, objects);
  const last = new Map<Lane, { wave: number; isOrdered: boolean }>();
  const waves: Wave[] = [];
  for (const binding of bindings) {
    const lane = laneOf(binding);
    const before = last.get(lane);
    const wave = before ? before.wave + Number(before.isOrdered || binding.isOrdered) : 0;
    last.set(lane, { wave, isOrdered: binding.isOrdered });
    if (wave === waves.length) waves.push([]);
    waves[wave]?.push({ binding, lane });
  }
  return waves;
}

function laneFinder(bindings: readonly Binding[], objects: ClusterObjects): (binding: Binding) => Lane {
  const bySelector = new Map<string, Lane>();
  const index = new SelectorIndex<Lane>(residentsOf(objects).namespaceLabels);
  const laneFor = ({ selector }: PodTerm): Lane =>
    remember(bySelector, selector.id, () => {
      const lane = {};
      index.add(selector, lane);
      return lane;
    });
  const own = bindings.map(({ pod }) => countingTermsOf(pod).map(laneFor));
  const lanes = new Map(
    bindings.map((binding, at) => [binding, merge([...(own[at] ?? []), ...index.selecting(binding.pod)])]),
  );
  return (binding) => rootOf(lanes.get(binding) ?? {});
}

/** Anti-affinity is left out: pods that may share a cluster may arrive in any order. */
function countingTermsOf(pod: Pod): PodTerm[] {
  const { spreads, affinities } = podInfoOf(pod).required;
  return [...spreads, ...affinities.flat()];
}

function merge(lanes: readonly Lane[]): Lane {
  const [first = {}, ...others] = new Set(lanes.map(rootOf));
  for (const other of others) other.mergedInto = first;
  return first;
}

function rootOf(lane: Lane): Lane {
  let root = lane;
  while (root.mergedInto) root = root.mergedInto;
  return root;
}
