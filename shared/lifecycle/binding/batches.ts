// Which bindings may be sent at the same time.

import { remember } from '../../model/cache.ts';
import { boundPodsOf } from '../../scheduling/bound-pods.ts';
import { podInfoOf } from '../../scheduling/pod-info.ts';
import { SelectorIndex } from '../../scheduling/pod-selector.ts';
import type { PodTerm } from '../../scheduling/rules.ts';
import { countingTermsOf } from '../../scheduling/rules.ts';
import type { SchedulingInputs } from '../../snapshot/types.ts';
import type { Binding } from './plan.ts';

/** Bindings that spreads and affinities tie together. Its later bindings are safe only once its earlier ones are made. */
export interface Sequence {
  mergedInto?: Sequence;
}

export type Batch = { binding: Binding; sequence: Sequence }[];

/** Keeps the order within each sequence, where an ordered binding has a batch to itself. */
export function bindingBatchesOf(bindings: readonly Binding[], cluster: SchedulingInputs): Batch[] {
  const sequenceOf = sequenceFinder(bindings, cluster);
  const last = new Map<Sequence, { batch: number; isOrdered: boolean }>();
  const batches: Batch[] = [];
  for (const binding of bindings) {
    const sequence = sequenceOf(binding);
    const before = last.get(sequence);
    const batch = before ? before.batch + Number(before.isOrdered || binding.isOrdered) : 0;
    last.set(sequence, { batch, isOrdered: binding.isOrdered });
    if (batch === batches.length) batches.push([]);
    batches[batch]?.push({ binding, sequence });
  }
  return batches;
}

function sequenceFinder(bindings: readonly Binding[], cluster: SchedulingInputs): (binding: Binding) => Sequence {
  const bySelector = new Map<string, Sequence>();
  const index = new SelectorIndex<Sequence>(boundPodsOf(cluster).namespaceLabels);
  const sequenceFor = ({ selector }: PodTerm): Sequence =>
    remember(bySelector, selector.id, () => {
      const sequence = {};
      index.add(selector, sequence);
      return sequence;
    });
  const own = bindings.map(({ pod }) => countingTermsOf(podInfoOf(pod, cluster.cache).required).map(sequenceFor));
  const sequences = new Map(
    bindings.map((binding, at) => [binding, merge([...(own[at] ?? []), ...index.selecting(binding.pod)])]),
  );
  return (binding) => rootOf(sequences.get(binding) ?? {});
}

function merge(sequences: readonly Sequence[]): Sequence {
  const [first = {}, ...others] = new Set(sequences.map(rootOf));
  for (const other of others) other.mergedInto = first;
  return first;
}

function rootOf(sequence: Sequence): Sequence {
  let root = sequence;
  while (root.mergedInto) root = root.mergedInto;
  return root;
}
