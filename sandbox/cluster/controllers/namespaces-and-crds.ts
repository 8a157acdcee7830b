// Namespaces and CRDs hold other objects, and go only when those have gone.
import { type Kind, NAMESPACES } from '../../../functions/adapters/kube/kinds.ts';
import { withConditions } from '../../../shared/model/conditions.ts';
import type { Condition } from '../../../shared/model/kube.ts';
import { isDeleting } from '../../../shared/model/pods.ts';
import { CLEANUP_FINALIZER, DEFINITIONS, resourceOf } from '../kinds/definition.ts';
import { qualifiedName } from '../storage/errors.ts';
import type { Manager } from './manager.ts';

export function runNamespaces(manager: Manager): void {
  const enqueue = manager.reconcile(NAMESPACES, (namespace) => {
    const kinds = manager.store.resources().filter(({ namespaced }) => namespaced);
    if (isDeleting(namespace) && deleteAll(manager, kinds, namespace.metadata.name))
      manager.patch(NAMESPACES, namespace, { spec: { finalizers: null } });
  });
  manager.store.onChange(({ before, after }, resource) => {
    const name = resource.kind === NAMESPACES.kind ? after?.metadata.name : !after && before?.metadata.namespace;
    if (name && isDeleting(manager.store.get(NAMESPACES, name))) enqueue(name);
  });
}

export function runDefinitions(manager: Manager): void {
  const enqueue = manager.reconcile(DEFINITIONS, (definition) => {
    const resource = resourceOf(definition);
    manager.store.define(resource);
    const types = ['NamesAccepted', 'Established', ...(isDeleting(definition) ? ['Terminating'] : [])];
    const conditions = types.map((type): Condition => ({ type, status: 'True' }));
    manager.setStatus(DEFINITIONS, definition, {
      acceptedNames: definition.spec.names,
      storedVersions: definition.spec.versions.filter(({ storage }) => storage).map(({ name }) => name),
      conditions: withConditions(definition.status?.conditions, conditions, manager.now()),
    });
    if (isDeleting(definition) && deleteAll(manager, [resource]))
      manager.removeFinalizer(DEFINITIONS, definition, CLEANUP_FINALIZER);
  });
  manager.watch(DEFINITIONS, (before, after, definition) => {
    if (!after) manager.store.undefine(resourceOf(definition));
    else if (before?.metadata.generation !== after.metadata.generation) enqueue(after.metadata.name);
  });
  manager.store.onChange(({ after }, resource) => {
    if (!after && resource.isTerminating) enqueue(qualifiedName(resource));
  });
}

/** Deletes the objects, and gives whether none is left. */
function deleteAll(manager: Manager, kinds: readonly Kind[], namespace?: string): boolean {
  for (const kind of kinds)
    for (const object of manager.store.list(kind, namespace))
      if (!isDeleting(object)) manager.delete(kind, object, { propagationPolicy: 'Background' });
  return kinds.every((kind) => manager.store.list(kind, namespace).length === 0);
}
