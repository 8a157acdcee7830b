import type { Decision } from '../../shared/lifecycle/decide.ts';
import { bufferStatus } from '../../shared/provisioning/buffers/status.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { CAPACITY_BUFFERS } from '../adapters/kube/kinds.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

export function reportBuffers({ kube }: PlanContext, { nowMs }: Snapshot, { buffers }: Decision): Promise<void> {
  return forEachLimited(buffers, CONCURRENT_WRITES, (room) =>
    // A merge patch drops a field only when it is null.
    kube.setStatus(CAPACITY_BUFFERS, room.buffer.object, bufferStatus(room, nowMs), {
      podTemplateRef: null,
      podTemplateGeneration: null,
    }),
  );
}
