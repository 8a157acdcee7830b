// What `kubectl describe` shows of static pools and CapacityBuffers.

import type { Decision } from '../../shared/lifecycle/decide.ts';
import { canonicalJson } from '../../shared/model/hash.ts';
import { bufferStatus, type Standing } from '../../shared/provisioning/buffers/status.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { recordEvent } from '../adapters/kube/events.ts';
import { CAPACITY_BUFFERS, NODE_POOLS } from '../adapters/kube/kinds.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

export async function reportCapacity(context: PlanContext, snapshot: Snapshot, decision: Decision): Promise<void> {
  await forEachLimited(decision.buffers, CONCURRENT_WRITES, (standing) =>
    reportBuffer(context, standing, snapshot.nowMs),
  );
  for (const { name, object } of snapshot.pools) {
    const obstacle = decision.obstacles.get(name);
    if (!obstacle) continue;
    const message = `The pool has fewer nodes than its replicas: ${obstacle}`;
    await recordEvent(context.kube, snapshot.nowMs, NODE_POOLS, object, {
      type: 'Warning',
      reason: 'BelowReplicas',
      message,
    });
  }
}

async function reportBuffer({ kube }: PlanContext, standing: Standing, nowMs: number): Promise<void> {
  const { object } = standing.buffer;
  const status = bufferStatus(standing, nowMs);
  if (canonicalJson(status) === canonicalJson(object.status)) return;
  // A merge patch drops a field only when it is null.
  const patch = { status: { podTemplateRef: null, podTemplateGeneration: null, ...status } };
  await kube.patch(CAPACITY_BUFFERS, object.metadata, patch, 'status');
}
