// What the workload controllers share.

import type { Kind } from '../../../functions/adapters/kube/kinds.ts';
import { remember } from '../../../shared/model/cache.ts';
import { hashOf } from '../../../shared/model/hash.ts';
import type { KubeObject, Labels, OwnerReference, Pod } from '../../../shared/model/kube.ts';
import { controllerOf, isDeleting } from '../../../shared/model/pods.ts';
import { keyOf } from '../../client/informer.ts';
import type { CountOrPercent, Workload } from '../kinds/types.ts';
import type { Enqueue, Manager } from './manager.ts';

export const REVISION_LABEL = 'controller-revision-hash';

const revisions = new WeakMap<object, string>();

export function revisionOf({ spec: { template } }: Workload): string {
  return remember(revisions, template, () => hashOf(template).slice(0, 10));
}

export function ownedBy({ apiVersion, kind }: Kind, { metadata: { name, uid = '' } }: KubeObject): OwnerReference[] {
  return [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

export function podFor(kind: Kind, owner: Workload, extraLabels?: Labels): Pod {
  const { metadata: { labels, annotations, finalizers } = {}, spec } = owner.spec.template;
  const { name, namespace } = owner.metadata;
  return {
    metadata: {
      name: '',
      generateName: `${name}-`,
      namespace,
      labels: extraLabels ? { ...labels, ...extraLabels } : labels,
      annotations,
      finalizers,
      ownerReferences: ownedBy(kind, owner),
    },
    spec,
  };
}

export function countOf(value: CountOrPercent, total: number, round: (value: number) => number): number {
  return typeof value === 'number' ? value : round((Number.parseInt(value, 10) * total) / 100);
}

/** Syncs a workload that is not being deleted when its spec, or an object that it controls, changes. */
export function reconcileWorkload<T extends KubeObject>(
  manager: Manager,
  owner: Kind<T>,
  child: Kind,
  sync: (workload: T) => void,
): Enqueue {
  const enqueue = manager.reconcile(owner, (workload) => {
    if (!isDeleting(workload)) sync(workload);
  });
  manager.watch(owner, (before, after) => {
    if (after && before?.metadata.generation !== after.metadata.generation) enqueue(keyOf(after));
  });
  manager.watch(child, (before, after, object) => {
    const controller = controllerOf(before ?? object) ?? (after && controllerOf(after));
    if (controller?.kind === owner.kind) enqueue(`${object.metadata.namespace}/${controller.name}`);
  });
  return enqueue;
}
