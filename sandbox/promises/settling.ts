// Promise 7: once faults stop, everything settles.
import { NODE_CLAIMS, NODE_CLASSES, NODE_POOLS, NODES, PODS } from '../../functions/adapters/kube/kinds.ts';
import { conditionOf } from '../../shared/model/conditions.ts';
import { ANNOTATION, TAINT } from '../../shared/model/names.ts';
import { controllerOf, isDeleting, isWorkloadPod, keyOf } from '../../shared/model/pods.ts';
import type { Outside } from './check.ts';
import { hasTaint, instanceOfClaim, isAlive, isClaimLeaving, nodeOfInstance } from './facts.ts';
import { neglectedBuffers } from './headroom.ts';
import { orphans } from './ownership.ts';
import { whereItCouldRun } from './schedulable.ts';
import { miscountedPools } from './static-pools.ts';

/** What is still under way, or was left behind. Cheap enough to ask often. */
export function looseEnds(outside: Outside): string[] {
  const ofClaims = outside.objects(NODE_CLAIMS).flatMap((claim) => {
    const instance = instanceOfClaim(outside, claim);
    const { name } = claim.metadata;
    if (isClaimLeaving(claim)) return `Claim ${name} is still on its way out`;
    if (!instance || !isAlive(instance)) return `Claim ${name} has no instance`;
    return nodeOfInstance(outside, instance) ? [] : `Claim ${name} has no node`;
  });
  const ofNodes = outside.objects(NODES).flatMap((node) => {
    const marks = [
      ...[TAINT.disrupted, TAINT.nextToGo, TAINT.unregistered].filter((key) => hasTaint(node, key)),
      ...(node.metadata.annotations?.[ANNOTATION.cordon] ? [ANNOTATION.cordon] : []),
      ...(isDeleting(node) ? ['a deletion timestamp'] : []),
    ];
    return marks.map((mark) => `Node ${node.metadata.name} still has ${mark}`);
  });
  // Without this, a planner that never ran would pass for one that has no Ready pool to buy from.
  const unjudged = [...outside.objects(NODE_POOLS), ...outside.objects(NODE_CLASSES)]
    .filter((object) => !conditionOf(object, 'Ready'))
    .map(({ kind, metadata }) => `${kind} ${metadata.name} has no Ready condition`);
  const ofPods = outside
    .objects(PODS)
    .filter((pod) => pod.metadata.labels?.['pod-template-hash'] === 'surged' && !isDeleting(pod))
    .map((pod) => `Pod ${keyOf(pod)} is still out of its ReplicaSet`);
  return [
    ...ofClaims,
    ...ofNodes,
    ...ofPods,
    ...unjudged,
    ...orphans(outside).map(({ id }) => `Instance ${id} has no claim`),
  ];
}

/** Capacity that is asked for and could be had. It costs a pass over the cluster. */
export function unmetNeeds(outside: Outside): string[] {
  return [...neglectedPods(outside), ...miscountedPools(outside), ...neglectedBuffers(outside)];
}

/** Pods that wait although a node, present or for sale, would take them. One pod speaks for its siblings. */
export function neglectedPods(outside: Outside): string[] {
  const pending = outside
    .objects(PODS)
    .filter((pod) => !pod.spec.nodeName && isWorkloadPod(pod) && !isDeleting(pod) && !pod.spec.schedulingGates?.length)
    .filter((pod) => (pod.spec.schedulerName ?? 'default-scheduler') === 'default-scheduler');
  const byOwner = new Map(pending.map((pod) => [controllerOf(pod)?.uid ?? keyOf(pod), pod]));
  return [...byOwner.values()].flatMap((pod) => {
    const place = whereItCouldRun(outside, pod);
    return place ? `Pod ${keyOf(pod)} is pending, but would fit on ${place}` : [];
  });
}
