import type { KubeObject } from '../model/kube.ts';
import { ANNOTATION, NAMESPACE } from '../model/names.ts';
import { findNamed } from '../model/pods.ts';
import type { ClusterObjects } from './types.ts';

/** Any value but "false" pauses, so that a typo cannot leave disruption running. */
export function isPaused(object: KubeObject | undefined): boolean {
  return (object?.metadata.annotations?.[ANNOTATION.paused] ?? 'false') !== 'false';
}

/** `pool` is absent when all pools are paused. */
export interface Pause {
  kind: 'paused';
  pool?: string;
}

/** A pause stops every removal that Dovetail would start by itself, expiry and repair included. */
export function pauseOf(
  objects: Pick<ClusterObjects, 'namespaces' | 'nodePools'>,
  pool: string | undefined,
): Pause | undefined {
  if (isPaused(findNamed(objects.namespaces, NAMESPACE))) return { kind: 'paused' };
  return isPaused(findNamed(objects.nodePools, pool)) ? { kind: 'paused', pool } : undefined;
}
