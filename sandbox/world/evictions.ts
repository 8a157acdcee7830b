import { controllerOf, isDeleting, isWorkloadPod, keyOf } from '../../shared/model/pods.ts';
import type { WorldView } from '../promises/check.ts';
import { podOfCall, removesPod } from '../promises/queries.ts';
import type { Journal } from '../stack/journal.ts';

export interface Eviction {
  atMs: number;
  /** "namespace/name" */
  pod: string;
  /** The name of the pod's controller. */
  owner?: string;
  node?: string;
  /** A delete bypasses PDBs. */
  by: 'eviction' | 'delete';
}

/** Gives a list that grows as the functions remove workload pods. */
export function recordEvictions(view: WorldView, journal: Journal): Eviction[] {
  const evictions: Eviction[] = [];
  journal.onCall((call) => {
    if (!removesPod(call)) return undefined;
    const pod = podOfCall(view, call);
    if (!pod || isDeleting(pod) || !isWorkloadPod(pod)) return undefined;
    const by = call.operation === 'delete pods' ? 'delete' : 'eviction';
    return () =>
      evictions.push({
        atMs: view.now(),
        pod: keyOf(pod),
        owner: controllerOf(pod)?.name,
        node: pod.spec.nodeName,
        by,
      });
  });
  return evictions;
}
