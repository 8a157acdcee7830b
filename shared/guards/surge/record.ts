// A surge takes a pod out of its ReplicaSet, which then creates a replacement while Services still select the old pod.
import * as z from 'zod/mini';
import type { OwnerReference, Pod } from '../../model/kube.ts';
import { ANNOTATION, LABEL } from '../../model/names.ts';
import { controllerOf, isDeleting } from '../../model/pods.ts';
import { parseRecord } from '../../model/stored.ts';

/** Stands in for the pod template's hash. A real hash has no vowels, so no ReplicaSet adopts the pod. */
export const SURGED = 'surged';

const surgeRecord = z.object({
  version: z.literal(1),
  startedAtMs: z.optional(z.number()),
  failedAtMs: z.optional(z.number()),
});
type SurgeRecord = z.infer<typeof surgeRecord>;

type PodPatch = { metadata: Record<string, unknown> };

export function surgeRecordOf(pod: Pod): Partial<SurgeRecord> {
  return parseRecord(surgeRecord, pod.metadata.annotations?.[ANNOTATION.surgeRecord]) ?? {};
}

export function isSurged(pod: Pod): boolean {
  return pod.metadata.labels?.[LABEL.podTemplateHash] === SURGED && !controllerOf(pod) && !!replicaSetOf(pod);
}

/** A surged pod keeps its owner reference, so that it is still deleted with its Deployment, and listed under it. */
function replicaSetOf(pod: Pod): OwnerReference | undefined {
  return pod.metadata.ownerReferences?.find(({ kind }) => kind === 'ReplicaSet');
}

/** A Deployment names each ReplicaSet after itself and the hash, so the reference is all that undoing needs. */
function originOf(pod: Pod): { deployment: string; hash: string } | undefined {
  const [, deployment, hash] = /^(.+)-([^-]+)$/.exec(replicaSetOf(pod)?.name ?? '') ?? [];
  const isMatch = isSurged(pod) || pod.metadata.labels?.[LABEL.podTemplateHash] === hash;
  return deployment && hash && isMatch ? { deployment, hash } : undefined;
}

export function deploymentNameOf(pod: Pod): string | undefined {
  return originOf(pod)?.deployment;
}

export function surgeStart(pod: Pod, nowMs: number): PodPatch | undefined {
  if (isDeleting(pod) || !originOf(pod) || controllerOf(pod)?.kind !== 'ReplicaSet') return undefined;
  return patchOf(pod, SURGED, { version: 1, startedAtMs: nowMs });
}

/** Returns the pod to its ReplicaSet, which then has a pod too many and deletes the one that is not Ready. */
export function surgeUndoing(pod: Pod, failedAtMs?: number): PodPatch | undefined {
  const origin = isSurged(pod) && !isDeleting(pod) ? originOf(pod) : undefined;
  return origin && patchOf(pod, origin.hash, failedAtMs === undefined ? undefined : { version: 1, failedAtMs });
}

function patchOf(pod: Pod, hash: string, record: SurgeRecord | undefined): PodPatch {
  const ownerReferences = pod.metadata.ownerReferences?.map((owner) =>
    owner === replicaSetOf(pod) ? { ...owner, controller: hash !== SURGED } : owner,
  );
  const annotations = { [ANNOTATION.surgeRecord]: record ? JSON.stringify(record) : null };
  return { metadata: { labels: { [LABEL.podTemplateHash]: hash }, annotations, ownerReferences } };
}
