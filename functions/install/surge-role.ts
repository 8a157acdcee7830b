// The right to change pods is a role of its own, which exists only with `surgePods`.

import { SURGED, surgeUndoing } from '../../shared/guards/surge/record.ts';
import { LABEL } from '../../shared/model/names.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import { type Kind, PODS } from '../adapters/kube/kinds.ts';
import { allow, deleteRbac, grant, type RbacObject } from './rbac.ts';

export function buildSurgeRbac(): [Kind, RbacObject][] {
  return grant('ClusterRole', [allow(['patch'], PODS)], { name: 'dovetail-surge' });
}

/** Without the role nothing else could put a surged pod back. */
export async function revokeSurge(kube: KubeClient): Promise<void> {
  await deleteRbac(kube, buildSurgeRbac());
  for (const pod of await kube.list(PODS, { labelSelector: `${LABEL.podTemplateHash}=${SURGED}` }))
    await kube.update(PODS, pod, (current) => surgeUndoing(current));
}
