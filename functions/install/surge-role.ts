// The right to change pods is a role of its own, which exists only with `surgePods`.

import { SURGED, surgeUndoing } from '../../shared/guards/surge/record.ts';
import { LABEL } from '../../shared/model/names.ts';
import type { Policy } from '../../shared/model/policy.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import { type Kind, PODS } from '../adapters/kube/kinds.ts';
import { allow, grant, type RbacObject } from './rbac.ts';

export function maySurge({ surgePods, mode }: Policy): boolean {
  return surgePods && mode === 'active';
}

export function buildSurgeRbac(): [Kind, RbacObject][] {
  return grant('ClusterRole', [allow(['patch'], PODS)], { name: 'dovetail-surge' });
}

/** Without the role nothing else could put a surged pod back. */
export async function revokeSurge(kube: KubeClient): Promise<void> {
  for (const [kind, { metadata }] of buildSurgeRbac().toReversed()) {
    const stored = await kube.get(kind, metadata);
    if (stored) await kube.delete(kind, stored);
  }
  for (const pod of await kube.list(PODS, { labelSelector: `${LABEL.podTemplateHash}=${SURGED}` }))
    await kube.update(PODS, pod, (current) => surgeUndoing(current));
}
