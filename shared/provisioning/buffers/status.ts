// How much of each buffer's room there is, for its status and for `dovetail plan`.
import type { CapacityBuffer } from '../../model/capacity-buffer.ts';
import { groupBy } from '../../model/collections.ts';
import { withConditions } from '../../model/conditions.ts';
import type { Condition } from '../../model/kube.ts';
import { ACTIVE_CAPACITY } from '../../model/schemas/capacity-buffer.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { MOST_CHUNKS } from './limits.ts';
import type { Headroom } from './pack.ts';
import { type Buffer, bufferOf, buffersOf } from './pods.ts';

export interface Standing {
  buffer: Buffer;
  /** Chunks with room on nodes that take pods now. */
  ready: number;
  /** Chunks with room on nodes that are starting, or about to be launched. */
  coming: number;
  /** The machines that hold any. */
  nodes: string[];
  /** Why it has less room than it asks for. */
  reasons: string[];
}

type Status = NonNullable<CapacityBuffer['status']>;

/** Well within a condition's 32,768. */
const LONGEST_MESSAGE = 4000;

export function standingsOf({ objects, machines }: Snapshot, headroom: Headroom): Standing[] {
  const buffers = buffersOf(objects);
  if (buffers.length === 0) return [];
  const open = new Set(machines.filter(({ phase }) => phase === 'ready').map(({ name }) => name));
  const placed = groupBy(headroom.placements, ({ pod }) => bufferOf(pod));
  const refused = groupBy(headroom.unschedulable, ({ pod }) => bufferOf(pod));
  return buffers.map((buffer) => {
    const { key, chunks, wanted, problem } = buffer;
    const places = (placed.get(key) ?? []).map(({ machine }) => machine);
    const roomless = refused.get(key) ?? [];
    const ready = places.filter((name) => open.has(name)).length;
    const bound = `It comes to ${wanted} chunks, and at most ${MOST_CHUNKS.each} a buffer and ${MOST_CHUNKS.all} in all are kept; use larger chunks`;
    return {
      buffer,
      ready,
      coming: chunks.length - ready - roomless.length,
      nodes: [...new Set(places)].sort(),
      reasons: [
        ...(problem ? [problem.message] : []),
        ...(wanted > chunks.length ? [bound] : []),
        ...(roomless[0]?.reasons ?? []),
      ],
    };
  });
}

export function bufferStatus(standing: Standing, nowMs: number): Status {
  const { object, problem, chunks, templateGeneration } = standing.buffer;
  const resolution: Condition = {
    type: 'ReadyForProvisioning',
    ...(problem ? { status: 'False', ...problem } : { status: 'True', reason: 'Resolved' }),
  };
  const conditions = [resolution, { type: 'Provisioning', ...provisioningOf(standing) }].map((condition) => ({
    ...condition,
    message: condition.message?.slice(0, LONGEST_MESSAGE),
    observedGeneration: object.metadata.generation,
  }));
  const podTemplateRef = problem ? undefined : object.spec.podTemplateRef;
  return {
    conditions: withConditions(object.status?.conditions, conditions, nowMs),
    replicas: chunks.length,
    provisioningStrategy: object.spec?.provisioningStrategy ?? ACTIVE_CAPACITY,
    ...(podTemplateRef && { podTemplateRef }),
    ...(templateGeneration !== undefined && { podTemplateGeneration: templateGeneration }),
  };
}

function provisioningOf({ buffer: { problem, chunks }, ready, coming, reasons }: Standing): Omit<Condition, 'type'> {
  if (problem) return { status: 'False', reason: 'NotReadyForProvisioning', message: problem.message };
  const count = `${ready} of ${chunks.length} chunks have room${coming > 0 ? `, and ${coming} wait for new nodes` : ''}`;
  const message = [count, ...reasons].join('. ');
  if (chunks.length === 0) return { status: 'False', reason: 'BufferEmpty', message };
  return ready === chunks.length
    ? { status: 'True', reason: 'FitsExistingCapacity', message }
    : { status: 'False', reason: 'RequiresNewCapacity', message };
}
