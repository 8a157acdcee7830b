import { CRDS } from '../../../functions/adapters/kube/kinds.ts';
import type { KubeObject, OwnerReference } from '../../../shared/model/kube.ts';
import { isDeleting } from '../../../shared/model/pods.ts';
import { FOREGROUND, ORPHAN } from '../api/deletion.ts';
import { groupOf } from '../storage/errors.ts';
import type { Entry } from './indexes.ts';
import type { Manager } from './manager.ts';

export function runGarbageCollector(manager: Manager): void {
  const { indexes, store } = manager;
  const enqueue = (uid: string | undefined): void =>
    manager.queue(`garbage ${uid}`, () => {
      const entry = indexes.find(uid);
      // A CRD whose finalizer was taken off by hand vanishes with its objects, unannounced.
      if (entry && store.get(entry.resource, entry.object.metadata))
        (isDeleting(entry.object) ? finishDeletion : collect)(entry);
    });

  store.onChange(({ kind, before, after }) => {
    // The real collector keeps trying an owner whose kind is not served, and gets its answer once the CRD is back.
    if (kind === CRDS.kind && after)
      for (const { metadata } of store.resources().flatMap((resource) => store.list(resource)))
        if (metadata.ownerReferences?.some(({ uid }) => !indexes.find(uid))) enqueue(metadata.uid);
    if (before && (!after || isDeletingWith(after, FOREGROUND)))
      for (const { object } of indexes.dependentsOf(before)) enqueue(object.metadata.uid);
    if (after && (isDeletingWith(after, FOREGROUND) || isDeletingWith(after, ORPHAN))) enqueue(after.metadata.uid);
    if (before?.metadata.ownerReferences === after?.metadata.ownerReferences) return;
    if (after?.metadata.ownerReferences?.some((owner) => !isLiveOwner(owner))) enqueue(after.metadata.uid);
    for (const { uid } of before?.metadata.ownerReferences ?? [])
      if (isDeletingWith(indexes.find(uid)?.object, FOREGROUND)) enqueue(uid);
  });

  /** An owner of a kind that is not served cannot be looked up, so it is never taken for gone. */
  function isLiveOwner(owner: OwnerReference): boolean {
    const found = indexes.find(owner.uid);
    if (found) return !isDeletingWith(found.object, FOREGROUND);
    return !store.resources().some((resource) => resource.kind === owner.kind && groupOf(resource) === groupOf(owner));
  }

  function collect({ resource, object }: Entry): void {
    const owners = object.metadata.ownerReferences ?? [];
    const live = owners.filter(isLiveOwner);
    if (live.length === owners.length) return;
    const isAwaited = owners.some(({ uid }) => indexes.find(uid)) && indexes.dependentsOf(object).length > 0;
    if (live.length > 0) manager.patch(resource, object, { metadata: { ownerReferences: live } });
    else manager.delete(resource, object, { propagationPolicy: isAwaited ? 'Foreground' : 'Background' });
  }

  function finishDeletion({ resource, object }: Entry): void {
    const isThis = ({ uid }: OwnerReference): boolean => uid === object.metadata.uid;
    const ownersOf = (entry: Entry): OwnerReference[] => entry.object.metadata.ownerReferences ?? [];
    const dependents = indexes.dependentsOf(object);
    if (isDeletingWith(object, ORPHAN)) {
      for (const each of dependents) {
        const ownerReferences = ownersOf(each).filter((owner) => !isThis(owner));
        manager.patch(each.resource, each.object, { metadata: { ownerReferences } });
      }
      manager.removeFinalizer(resource, object, ORPHAN);
    } else if (
      isDeletingWith(object, FOREGROUND) &&
      !dependents.some((each) => ownersOf(each).find(isThis)?.blockOwnerDeletion)
    )
      manager.removeFinalizer(resource, object, FOREGROUND);
  }
}

function isDeletingWith(object: KubeObject | undefined, finalizer: string): boolean {
  return isDeleting(object) && object?.metadata.finalizers?.includes(finalizer) === true;
}
