// What becomes of nodes when their capacity reservation ends.

import { claimsInService, type InstanceNotice } from '../../lifecycle/health.ts';
import type { CapacityType } from '../../model/catalog.ts';
import { instanceIdOf, providerIdOf } from '../../model/claim-records.ts';
import { timestamp } from '../../model/duration.ts';
import type { KubeObject } from '../../model/kube.ts';
import { ANNOTATION, LABEL } from '../../model/names.ts';
import type { NodeClaim } from '../../model/node-claim.ts';
import type { Machine, Snapshot } from '../../snapshot/types.ts';
import { BLOCK_DRAIN_MS, blockReclaimAtMs, RESERVATION_LABEL } from './offerings.ts';

/** Machines whose instance has outlived its reservation, and is billed On-Demand. Only EC2's word for that counts. */
export function outlivedMachines(
  snapshot: Snapshot,
  instances: readonly { id: string; state: string; capacityType: CapacityType }[],
): Machine[] {
  const inService = claimsInService(snapshot);
  const claims = new Set(
    instances.flatMap(({ id, state, capacityType }) =>
      state === 'running' && capacityType === 'on-demand' ? (inService.get(id) ?? []) : [],
    ),
  );
  return snapshot.machines.filter(({ claim, node }) => claim && claims.has(claim) && [claim, node].some(isReserved));
}

function isReserved(object: KubeObject | undefined): boolean {
  return object?.metadata.labels?.[LABEL.capacityType] === 'reserved';
}

/** A merge patch for a claim or a node. */
export function demotion(object: KubeObject): { metadata: Record<string, unknown> } | undefined {
  if (!isReserved(object)) return undefined;
  const removed = Object.fromEntries(Object.values(RESERVATION_LABEL).map((key) => [key, null]));
  return { metadata: { labels: { ...removed, [LABEL.capacityType]: 'on-demand' } } };
}

/** Claims in Capacity Blocks, those that are draining without a deadline included, by the block's ID. */
export function claimsInBlocks({ machines }: Snapshot): { blockId: string; claim: NodeClaim }[] {
  return machines.flatMap(({ ours, claim }) => {
    const { labels = {}, annotations = {} } = claim?.metadata ?? {};
    const blockId = labels[RESERVATION_LABEL.type] === 'capacity-block' && labels[RESERVATION_LABEL.id];
    const hasNotice = ANNOTATION.interruptedAt in annotations && ANNOTATION.terminationDeadline in annotations;
    return ours && claim && blockId && !hasNotice ? [{ blockId, claim }] : [];
  });
}

/** By ID, as the classes last saw them. */
export function listedEndsOf({ objects }: Snapshot): Map<string, number> {
  const listed = objects.nodeClasses.flatMap(({ status }) => status?.capacityReservations ?? []);
  return new Map(listed.flatMap(({ id, endTime }) => (endTime ? [[id, Date.parse(endTime)]] : [])));
}

export function noticeOfBlockEnd(
  { blockId, claim }: { blockId: string; claim: NodeClaim },
  endMs: number | undefined,
  nowMs: number,
): InstanceNotice | undefined {
  const instanceId = instanceIdOf(providerIdOf(claim));
  if (!instanceId || endMs === undefined) return undefined;
  const deadlineMs = blockReclaimAtMs(claim.metadata.labels?.[LABEL.instanceType] ?? '', endMs);
  if (nowMs < deadlineMs - BLOCK_DRAIN_MS) return undefined;
  return {
    instanceId,
    kind: 'reservation',
    message: `Capacity Block ${blockId} ends at ${timestamp(endMs)}`,
    deadlineMs,
  };
}
