import {
  blockDeadlineMs,
  blockIdOf,
  isReserved,
  listedEndsOf,
  onDemandLabelsPatch,
} from '../../shared/catalog/reservations/nodes.ts';
import { RESERVATION_LABEL, reservedOfferingOf } from '../../shared/catalog/reservations/offerings.ts';
import { claimsInService } from '../../shared/lifecycle/health.ts';
import { markUnavailable, RECLAIMED_MS } from '../../shared/lifecycle/ledger-changes.ts';
import { logFieldsOf } from '../../shared/lifecycle/summaries.ts';
import { instanceIdOf, providerIdOf } from '../../shared/model/claim-records.ts';
import { timestamp } from '../../shared/model/duration.ts';
import { hasInterruptionDeadline } from '../../shared/model/termination.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import type { DescribedInstance } from '../adapters/compute.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { findReservation } from '../adapters/ec2/reservations.ts';
import { normal, recordEvent } from '../adapters/kube/events.ts';
import { NODE_CLAIMS, NODES } from '../adapters/kube/kinds.ts';
import { updateLedger } from '../adapters/kube/ledger.ts';
import { errorMessage } from '../adapters/retry.ts';
import type { ClaimNotice } from '../interrupt/handle-notices.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';
import { handleInBatches } from './health.ts';

/** Relabels as On-Demand the nodes whose reservation has expired or been cancelled. They keep running. */
export async function relabelEndedReservations(
  { kube, ports }: PlanContext,
  snapshot: Snapshot,
  instances: readonly DescribedInstance[],
): Promise<void> {
  // A node is demoted only once EC2 reports that its instance is billed On-Demand.
  const inService = claimsInService(snapshot);
  const onDemand = new Set(
    instances.flatMap(({ id, state, capacityType }) =>
      state === 'running' && capacityType === 'on-demand' ? (inService.get(id) ?? []) : [],
    ),
  );
  const machines = snapshot.machines.filter(
    ({ claim, node }) => claim && onDemand.has(claim) && [claim, node].some(isReserved),
  );
  if (machines.length === 0) return;
  // The reservation is marked first. Its class may list it for some minutes yet, and onDemandLabelsPatch would seem to free room in it.
  const ended = machines.flatMap(({ labels }) => reservedOfferingOf(labels) ?? []);
  await updateLedger(kube, (ledger) => markUnavailable(ledger, ended, snapshot.nowMs + RECLAIMED_MS));
  await forEachLimited(machines, CONCURRENT_WRITES, async ({ claim, node, labels }) => {
    if (!claim) return;
    await kube.update(NODE_CLAIMS, claim, onDemandLabelsPatch);
    if (node) await kube.update(NODES, node, onDemandLabelsPatch);
    const message = `It is no longer in capacity reservation ${labels[RESERVATION_LABEL.id]}, and runs On-Demand`;
    ports.logger.info(message, logFieldsOf(claim));
    await recordEvent(kube, snapshot.nowMs, NODE_CLAIMS, claim, normal('Demoted', message));
  });
}

/** Asks EC2 each time, since a block can be extended, and its class may no longer select it. */
export async function drainEndingBlocks(context: PlanContext, snapshot: Snapshot): Promise<void> {
  const { ports } = context;
  // A node that is draining without a deadline must get one too.
  const inBlocks = snapshot.machines.flatMap(({ ours, claim }) => {
    const blockId = claim && blockIdOf(claim);
    return ours && blockId && !hasInterruptionDeadline(claim) ? [{ blockId, claim }] : [];
  });
  const ends = listedEndsOf(snapshot.objects.nodeClasses);
  await forEachLimited([...new Set(inBlocks.map(({ blockId }) => blockId))], 1, async (blockId) => {
    const block = await findReservation(ports, blockId).catch((error: unknown) => {
      ports.logger.warn('Could not ask when a Capacity Block ends', { blockId, cause: errorMessage(error) });
    });
    if (block?.EndDate) ends.set(blockId, block.EndDate.getTime());
  });
  const notices = inBlocks.flatMap(({ blockId, claim }): ClaimNotice[] => {
    const [instanceId, endMs] = [instanceIdOf(providerIdOf(claim)), ends.get(blockId)];
    const deadlineMs = endMs && blockDeadlineMs(claim, endMs, ports.clock.now());
    if (!instanceId || !deadlineMs) return [];
    const message = `Capacity Block ${blockId} ends at ${timestamp(endMs)}`;
    return [{ claim, instanceId, kind: 'reservation', message, deadlineMs }];
  });
  await handleInBatches(context, notices);
}
