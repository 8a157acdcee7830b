// How much of each buffer's room there is, for its status and for `dovetail plan`.
import { describeRefusals } from '../../messages/refusals.ts';
import { groupBy } from '../../model/collections.ts';
import { withConditions } from '../../model/conditions.ts';
import type { CapacityBuffer } from '../../model/karpenter.ts';
import type { Condition } from '../../model/kube.ts';
import { ACTIVE_CAPACITY } from '../../model/schemas/capacity-buffer.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { MOST_BUFFER_PODS } from './limits.ts';
import type { Headroom } from './pack.ts';
import { type Buffer, bufferOf, buffersOf } from './pods.ts';

export interface BufferRoom {
  buffer: Buffer;
  /** Buffer pods with room on nodes that take pods now. */
  ready: number;
  /** Buffer pods with room on nodes that are starting, or about to be launched. */
  coming: number;
  /** The machines that hold any. */
  nodes: string[];
  /** Why it has less room than it asks for. */
  reasons: string[];
}

type Status = NonNullable<CapacityBuffer['status']>;

/** Well within a condition's 32,768. */
const LONGEST_MESSAGE = 4000;

export function bufferRoomsOf(snapshot: Snapshot, headroom: Headroom): BufferRoom[] {
  const buffers = buffersOf(snapshot);
  if (buffers.length === 0) return [];
  const open = new Set(snapshot.machines.filter(({ phase }) => phase === 'ready').map(({ name }) => name));
  const placed = groupBy(headroom.placements, ({ pod }) => bufferOf(pod));
  const refused = groupBy(headroom.unschedulable, ({ pod }) => bufferOf(pod));
  return buffers.map((buffer) => {
    const { key, pods, wanted, problem } = buffer;
    const places = (placed.get(key) ?? []).map(({ machine }) => machine);
    const unschedulable = refused.get(key) ?? [];
    const ready = places.filter((name) => open.has(name)).length;
    const overLimit = `It comes to ${wanted} replicas, and at most ${MOST_BUFFER_PODS.each} a buffer and ${MOST_BUFFER_PODS.all} in all are kept; use a larger pod template`;
    return {
      buffer,
      ready,
      coming: pods.length - ready - unschedulable.length,
      nodes: [...new Set(places)].sort(),
      reasons: [
        ...(problem ? [problem.message] : []),
        ...(wanted > pods.length ? [overLimit] : []),
        ...describeRefusals(unschedulable[0]?.refusals ?? []),
      ],
    };
  });
}

export function bufferStatus(room: BufferRoom, nowMs: number): Status {
  const { object, problem, pods, templateGeneration } = room.buffer;
  const resolution: Condition = {
    type: 'ReadyForProvisioning',
    ...(problem ? { status: 'False', ...problem } : { status: 'True', reason: 'Resolved' }),
  };
  const conditions = [resolution, { type: 'Provisioning', ...provisioningOf(room) }].map((condition) => ({
    ...condition,
    message: condition.message?.slice(0, LONGEST_MESSAGE),
    observedGeneration: object.metadata.generation,
  }));
  const podTemplateRef = problem ? undefined : object.spec.podTemplateRef;
  return {
    conditions: withConditions(object.status?.conditions, conditions, nowMs),
    replicas: pods.length,
    provisioningStrategy: object.spec?.provisioningStrategy ?? ACTIVE_CAPACITY,
    ...(podTemplateRef && { podTemplateRef }),
    ...(templateGeneration !== undefined && { podTemplateGeneration: templateGeneration }),
  };
}

function provisioningOf({ buffer: { problem, pods }, ready, coming, reasons }: BufferRoom): Omit<Condition, 'type'> {
  if (problem) return { status: 'False', reason: 'NotReadyForProvisioning', message: problem.message };
  const count = `${ready} of ${pods.length} replicas have room${coming > 0 ? `, and ${coming} wait for new nodes` : ''}`;
  const message = [count, ...reasons].join('. ');
  if (pods.length === 0) return { status: 'False', reason: 'BufferEmpty', message };
  return ready === pods.length
    ? { status: 'True', reason: 'FitsExistingCapacity', message }
    : { status: 'False', reason: 'RequiresNewCapacity', message };
}
