// What `kubectl describe` shows of static pools and CapacityBuffers.

import type { Decision } from '../../shared/lifecycle/decide.ts';
import { describeRefusal } from '../../shared/messages/refusals.ts';
import { canonicalJson } from '../../shared/model/hash.ts';
import { type BufferRoom, bufferStatus } from '../../shared/provisioning/buffers/status.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { recordEvent } from '../adapters/kube/events.ts';
import { CAPACITY_BUFFERS, NODE_POOLS } from '../adapters/kube/kinds.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

export async function reportCapacity(context: PlanContext, snapshot: Snapshot, decision: Decision): Promise<void> {
  await forEachLimited(decision.buffers, CONCURRENT_WRITES, (room) => reportBuffer(context, room, snapshot.nowMs));
  for (const { name, object } of snapshot.pools) {
    const refusal = decision.staticRefusals.find(({ pool }) => pool === name);
    if (!refusal) continue;
    const message = `The pool has fewer nodes than its replicas: ${describeRefusal(refusal)}`;
    await recordEvent(context.kube, snapshot.nowMs, NODE_POOLS, object, {
      type: 'Warning',
      reason: 'BelowReplicas',
      message,
    });
  }
}

async function reportBuffer({ kube }: PlanContext, room: BufferRoom, nowMs: number): Promise<void> {
  const { object } = room.buffer;
  const status = bufferStatus(room, nowMs);
  if (canonicalJson(status) === canonicalJson(object.status)) return;
  // A merge patch drops a field only when it is null.
  const patch = { status: { podTemplateRef: null, podTemplateGeneration: null, ...status } };
  await kube.patch(CAPACITY_BUFFERS, object.metadata, patch, 'status');
}
