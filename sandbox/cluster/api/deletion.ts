import { timestamp } from '../../../shared/model/duration.ts';
import type { ObjectMeta } from '../../../shared/model/kube.ts';
import type { ApiObject, Resource } from '../storage/resource.ts';

export const ORPHAN = 'orphan';
export const FOREGROUND = 'foregroundDeletion';

export interface DeleteOptions {
  gracePeriodSeconds?: number;
  propagationPolicy?: string;
  preconditions?: { uid?: string; resourceVersion?: string };
}

/** Whether a deleted object has no grace period or finalizer left. */
export function isRemovable(resource: Resource, object: ApiObject): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = object.metadata;
  if (!deletionTimestamp || deletionGracePeriodSeconds || finalizers?.length) return false;
  return !resource.strategy?.hasSpecFinalizers?.(object);
}

export function markedForDeletion(
  resource: Resource,
  object: ApiObject,
  options: DeleteOptions,
  nowMs: number,
): ApiObject {
  const { metadata } = object;
  const finalizers = finalizersFor(resource, metadata, options.propagationPolicy);
  const requested = options.gracePeriodSeconds ?? undefined;
  if (metadata.deletionTimestamp)
    return { ...object, metadata: { ...metadata, finalizers, ...shortenedGrace(metadata, requested, nowMs) } };
  const seconds = resource.strategy?.gracePeriod?.(object, requested) ?? 0;
  const marked = {
    ...object,
    metadata: {
      ...metadata,
      finalizers,
      generation: metadata.generation && metadata.generation + 1,
      deletionTimestamp: timestamp(nowMs + seconds * 1000),
      deletionGracePeriodSeconds: seconds,
    },
  };
  return resource.strategy?.markDeleting?.(marked) ?? marked;
}

/** A later deletion can only bring the end nearer, counted from the first. */
function shortenedGrace(metadata: ObjectMeta, seconds: number | undefined, nowMs: number): Partial<ObjectMeta> {
  const current = metadata.deletionGracePeriodSeconds ?? 0;
  if (seconds === undefined || seconds >= current) return {};
  const endMs = Date.parse(metadata.deletionTimestamp ?? '') - (current - seconds) * 1000;
  return {
    deletionTimestamp: timestamp(Math.max(endMs, nowMs)),
    deletionGracePeriodSeconds: endMs < nowMs && seconds !== 0 ? 1 : seconds,
  };
}

function finalizersFor(resource: Resource, metadata: ObjectMeta, requested: string | undefined): string[] | undefined {
  // For the sake of old clients, a Job leaves its pods behind unless told otherwise.
  const policy = requested ?? (resource.kind === 'Job' && !metadata.deletionTimestamp ? 'Orphan' : undefined);
  if (!policy) return metadata.finalizers;
  const finalizers = (metadata.finalizers ?? []).filter((name) => name !== ORPHAN && name !== FOREGROUND);
  if (policy === 'Orphan') finalizers.push(ORPHAN);
  if (policy === 'Foreground') finalizers.push(FOREGROUND);
  return finalizers.length > 0 ? finalizers : undefined;
}
