import type { Pod } from '../model/kube.ts';
import { isFinished } from '../model/pods.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { boundPodsOf } from './bound-pods.ts';
import { podInfoOf } from './pod-info.ts';
import { SelectorIndex } from './pod-selector.ts';
import type { PodTerm } from './rules.ts';
import { spansNodes } from './rules.ts';
import { storageOf } from './volumes.ts';

/**
 * Who may bind a pod.
 * - `node`: whether it fits depends on one node alone.
 * - `cluster`: it depends on pods elsewhere, so its bindings must go in order through the one binder that has the Lease.
 * - `scheduler`: we cannot prove a binding safe, or may not make one.
 */
export type BindingScope = 'node' | 'cluster' | 'scheduler';

export function bindingScope(pod: Pod, snapshot: Snapshot): BindingScope {
  const { required, problem } = podInfoOf(pod, snapshot.cache);
  const volumes = storageOf(snapshot).neededBy(pod);
  if (
    !snapshot.policy.seatPods ||
    (pod.spec.schedulerName || 'default-scheduler') !== 'default-scheduler' ||
    problem !== undefined ||
    volumes.problem !== undefined ||
    volumes.unbound ||
    volumes.exclusive.length > 0 ||
    required.antiAffinities.some(spansNodes) ||
    spanningAntiAffinitiesOf(snapshot).selecting(pod).length > 0
  )
    return 'scheduler';
  // An affinity needs the order too: the first pod that matches it may go anywhere, and two nodes must not each bind a first.
  return required.spreads.length > 0 || required.affinities.length > 0 ? 'cluster' : 'node';
}

/** Pending pods count too: the scheduler may be binding one at this moment. */
function spanningAntiAffinitiesOf(snapshot: Snapshot): SelectorIndex<PodTerm> {
  return snapshot.cache.get(spanningAntiAffinitiesOf, snapshot.objects, () => {
    const terms = new Map<string, PodTerm>();
    for (const pod of snapshot.objects.pods)
      if (pod.spec.affinity?.podAntiAffinity && !isFinished(pod))
        for (const term of podInfoOf(pod, snapshot.cache).required.antiAffinities)
          if (spansNodes(term)) terms.set(term.id, term);
    const index = new SelectorIndex<PodTerm>(boundPodsOf(snapshot).namespaceLabels);
    for (const term of terms.values()) index.add(term.selector, term);
    return index;
  });
}
