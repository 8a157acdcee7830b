import {
  claimsInBlocks,
  demotion,
  listedEndsOf,
  noticeOfBlockEnd,
  outlivedMachines,
} from '../../shared/catalog/reservations/ending.ts';
import { RESERVATION_LABEL, reservedOfferingOf } from '../../shared/catalog/reservations/offerings.ts';
import { markUnavailable, RECLAIMED_MS } from '../../shared/lifecycle/ledger-changes.ts';
import { logFieldsOf } from '../../shared/lifecycle/summaries.ts';
import { chunks } from '../../shared/model/collections.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import type { DescribedInstance } from '../adapters/compute.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { recordEvent } from '../adapters/kube/events.ts';
import { NODE_CLAIMS, NODES } from '../adapters/kube/kinds.ts';
import { updateLedger } from '../adapters/kube/ledger.ts';
import { errorMessage } from '../adapters/retry.ts';
import { handleNotices } from '../interrupt/handle-notices.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

/** Relabels as On-Demand the nodes whose reservation has expired or been cancelled. They keep running. */
export async function demoteNodes(
  { kube, ports }: PlanContext,
  snapshot: Snapshot,
  instances: readonly DescribedInstance[],
): Promise<void> {
  const machines = outlivedMachines(snapshot, instances);
  if (machines.length === 0) return;
  // First, since its class may list it for some minutes yet, and the demoted nodes would seem to have left room in it.
  const ended = machines.flatMap(({ labels }) => reservedOfferingOf(labels) ?? []);
  await updateLedger(kube, (ledger) => markUnavailable(ledger, ended, snapshot.nowMs + RECLAIMED_MS));
  await forEachLimited(machines, CONCURRENT_WRITES, async ({ claim, node, labels }) => {
    if (!claim) return;
    await kube.update(NODE_CLAIMS, claim, demotion);
    if (node) await kube.update(NODES, node, demotion);
    const message = `It is no longer in capacity reservation ${labels[RESERVATION_LABEL.id]}, and runs On-Demand`;
    ports.logger.info(message, logFieldsOf(claim));
    await recordEvent(kube, snapshot.nowMs, NODE_CLAIMS, claim, { type: 'Normal', reason: 'Demoted', message });
  });
}

/** Asks EC2 each time, since a block can be extended, and its class may no longer select it. */
export async function leaveEndingBlocks({ kube, ports, compute }: PlanContext, snapshot: Snapshot): Promise<void> {
  const tenants = claimsInBlocks(snapshot);
  const ends = listedEndsOf(snapshot);
  await forEachLimited([...new Set(tenants.map(({ blockId }) => blockId))], 1, async (blockId) => {
    const endMs = await compute.reservationEndMs(blockId).catch((error: unknown) => {
      ports.logger.warn('Could not ask when a Capacity Block ends', { blockId, cause: errorMessage(error) });
    });
    if (typeof endMs === 'number') ends.set(blockId, endMs);
  });
  const cases = tenants.flatMap((tenant) => {
    const notice = noticeOfBlockEnd(tenant, ends.get(tenant.blockId), ports.clock.now());
    return notice ? [{ claim: tenant.claim, notice }] : [];
  });
  // What fails is logged, and found again by the next sweep.
  for (const batch of chunks(cases, CONCURRENT_WRITES)) await handleNotices(ports, kube, batch);
}
