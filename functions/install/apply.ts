import type { KubeObject } from '../../shared/model/kube.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import { type KubeClient, unlessStatus } from '../adapters/kube/client.ts';
import { type Kind, pathOf } from '../adapters/kube/kinds.ts';

const WRITE_ATTEMPTS = 5;

export async function applyAll(kube: KubeClient, objects: [Kind, KubeObject][]): Promise<void> {
  for (const [kind, object] of objects) await apply(kube, kind, object, () => true);
}

export async function deleteAll(kube: KubeClient, objects: [Kind, KubeObject][]): Promise<void> {
  for (const [kind, { metadata }] of objects.toReversed()) {
    const stored = await kube.get(kind, metadata);
    if (stored) await kube.delete(kind, stored);
  }
}

/** Creates the object, or replaces it where `mayReplace` agrees. Gives false when it left an existing one alone. */
export async function apply(
  kube: KubeClient,
  kind: Kind,
  wanted: KubeObject,
  mayReplace: (current: KubeObject) => boolean,
): Promise<boolean> {
  const title = `${kind.kind} "${wanted.metadata.name}"`;
  for (let attempt = 0; attempt < WRITE_ATTEMPTS; attempt++) {
    const current = await kube.get(kind, wanted.metadata);
    if (isDeleting(current)) throw new Error(`${title} is being deleted; deploy again once it is gone`);
    if (current && !mayReplace(current)) return false;
    if (current ? await replace(kube, kind, current, wanted) : await kube.create(kind, wanted)) return true;
  }
  throw new Error(`${title} keeps changing; stop whatever else manages it, and deploy again`);
}

/** Keeps the metadata that others added. Gives false when the object changed since it was read. */
async function replace(kube: KubeClient, kind: Kind, current: KubeObject, wanted: KubeObject): Promise<boolean> {
  const metadata = { ...current.metadata, labels: { ...current.metadata.labels, ...wanted.metadata.labels } };
  const body = { ...current, ...wanted, metadata };
  return (
    (await unlessStatus([404, 409], kube.call({ method: 'PUT', path: pathOf(kind, metadata), body }))) !== undefined
  );
}
