// A model of kube-scheduler's choices: of the nodes that fit, the emptiest, with the fewest replicas of the same workload.

import { increase, remember } from '../model/cache.ts';
import { groupBy } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { controllerOf } from '../model/pods.ts';
import { createFilter } from '../scheduling/filter.ts';
import { requestsOf } from '../scheduling/requests.ts';
import { shapeOf } from '../scheduling/shape.ts';
import type { ClusterObjects, Machine, Snapshot } from '../snapshot/types.ts';
import { Gaps } from './node-scores.ts';

export function successorOf(pod: Pod, nodeName?: string): Pod {
  return { ...pod, spec: { ...pod.spec, nodeName } };
}

/** Pods of one shape are judged alike, and judging one object many times is much cheaper. */
const successorsByShape = new WeakMap<ClusterObjects, Map<string, Pod>>();

interface Play {
  /** The names of nodes that take no pod, and of those with a soft taint. */
  closed: ReadonlySet<string>;
  avoided: ReadonlySet<string>;
  spreads: boolean;
}

/** Where each pod lands among the open nodes when they come in this order. One that fits nowhere is left out. */
export function playScheduler(
  snapshot: Snapshot,
  pods: readonly Pod[],
  { closed, avoided, spreads }: Play,
): Map<Pod, Machine> {
  const fitter = createFilter(snapshot);
  const gaps = new Gaps(snapshot, closed, avoided);
  const landings = new Map<Pod, Machine>();
  const successors = remember(successorsByShape, snapshot.objects, () => new Map());
  const replicasByOwner = new Map<string, Map<number, number>>();
  for (const pod of pods) {
    const successor = pod.spec.volumes?.length
      ? successorOf(pod)
      : remember(successors, shapeOf(pod), () => successorOf(pod));
    const requests = requestsOf(pod);
    const replicas = (): Map<number, number> =>
      remember(replicasByOwner, ownerOf(pod), () => replicasOf(ownerOf(pod), snapshot.objects, gaps));
    const at = gaps.best(requests, spreads ? replicas : undefined, (machine) => !fitter.misfit(successor, machine));
    const machine = snapshot.machines[at];
    if (!machine) continue;
    fitter.place(successor, machine);
    gaps.take(at, requests);
    if (spreads) increase(replicas(), at, 1);
    landings.set(pod, machine);
  }
  return landings;
}

function ownerOf(pod: Pod): string {
  return controllerOf(pod)?.uid ?? '';
}

const podsByOwner = new WeakMap<ClusterObjects, Map<string, Pod[]>>();

function replicasOf(owner: string, objects: ClusterObjects, gaps: Gaps): Map<number, number> {
  const replicas = new Map<number, number>();
  for (const pod of remember(podsByOwner, objects, () => groupBy(objects.pods, ownerOf)).get(owner) ?? []) {
    const at = gaps.positionOf(pod.spec.nodeName ?? '');
    if (at !== undefined) increase(replicas, at, 1);
  }
  return replicas;
}
