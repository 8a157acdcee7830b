// Namespaces and CRDs hold other objects, and go only when those have gone.
import { type Kind, NAMESPACES } from '../../../functions/adapters/kube/kinds.ts';
import { withConditions } from '../../../shared/model/conditions.ts';
import type { Condition } from '../../../shared/model/kube.ts';
import { isDeleting } from '../../../shared/model/pods.ts';
import { CLEANUP_FINALIZER, DEFINITIONS, resourceOf } from '../kinds/definition.ts';
import type { Namespace } from '../kinds/types.ts';
import { qualifiedName } from '../storage/errors.ts';
import { Controller, type Manager } from './manager.ts';

export function runNamespaces(manager: Manager): void {
  const controller = new Controller(manager, 'namespace-controller');
  const enqueue = controller.reconcile(NAMESPACES, (namespace) => {
    const kinds = manager.store.resources().filter(({ namespaced }) => namespaced);
    if (isDeleting(namespace) && deleteAll(manager, controller, kinds, namespace.metadata.name))
      controller.update(NAMESPACES as Kind<Namespace>, namespace, (current) => ({ ...current, spec: {} }));
  });
  manager.store.onChange(({ before, after }, resource) => {
    const name = resource.kind === NAMESPACES.kind ? after?.metadata.name : !after && before?.metadata.namespace;
    if (name && isDeleting(manager.store.get(NAMESPACES, name))) enqueue(name);
  });
}

export function runDefinitions(manager: Manager): void {
  const controller = new Controller(manager, 'crd-controller');
  const enqueue = controller.reconcile(DEFINITIONS, (definition) => {
    const resource = resourceOf(definition);
    manager.store.define(resource);
    const types = ['NamesAccepted', 'Established', ...(isDeleting(definition) ? ['Terminating'] : [])];
    const conditions = types.map((type): Condition => ({ type, status: 'True' }));
    controller.setStatus(DEFINITIONS, definition, {
      acceptedNames: definition.spec.names,
      storedVersions: definition.spec.versions.filter(({ storage }) => storage).map(({ name }) => name),
      conditions: withConditions(definition.status?.conditions, conditions, manager.now()),
    });
    if (isDeleting(definition) && deleteAll(manager, controller, [resource]))
      controller.removeFinalizer(DEFINITIONS, definition, CLEANUP_FINALIZER);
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
function deleteAll({ store }: Manager, controller: Controller, kinds: readonly Kind[], namespace?: string): boolean {
  for (const kind of kinds)
    for (const object of store.list(kind, namespace))
      if (!isDeleting(object)) controller.delete(kind, object, { propagationPolicy: 'Background' });
  return kinds.every((kind) => store.list(kind, namespace).length === 0);
}
