import type { KubeObject } from '../model/kube.ts';
import { ANNOTATION, NAMESPACE } from '../model/names.ts';
import type { ClusterObjects } from './types.ts';

/** Any value but "false" pauses: a brake must not fail over its spelling. */
export function isPaused(object: KubeObject | undefined): boolean {
  return (object?.metadata.annotations?.[ANNOTATION.paused] ?? 'false') !== 'false';
}

/** An operator's brake on every removal that Dovetail would start by itself, expiry and repair included. */
export function pauseOf(
  objects: Pick<ClusterObjects, 'namespaces' | 'nodePools'>,
  poolName: string | undefined,
): string | undefined {
  if (isPaused(objects.namespaces.find(({ metadata }) => metadata.name === NAMESPACE)))
    return `disruption is paused by ${ANNOTATION.paused} on namespace ${NAMESPACE}`;
  if (isPaused(objects.nodePools.find(({ metadata }) => metadata.name === poolName)))
    return `disruption is paused by ${ANNOTATION.paused} on NodePool ${poolName}`;
  return undefined;
}
