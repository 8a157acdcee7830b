import { classCapacityOf } from '../catalog/reservations/record.ts';
import { podsHashOf } from '../guards/consolidate-after.ts';
import { MoveGuard, nodeRefusals } from '../guards/node.ts';
import { HOUR_MS } from '../model/duration.ts';
import { hashOf } from '../model/hash.ts';
import { isReady } from '../model/pods.ts';
import { buffersOf } from '../provisioning/buffers/pods.ts';
import { candidateOf } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { replacementCauseOf } from './drift-and-expiry.ts';

/**
 * Equal for two snapshots when a search that found nothing in one would find nothing in the other. It is far cheaper
 * than the search. What it leaves out, such as a changed DaemonSet or volume, is caught when the hour turns.
 */
export function searchKey(snapshot: Snapshot): string {
  const guards = {
    Drifted: new MoveGuard(snapshot, 'Drifted'),
    Underutilized: new MoveGuard(snapshot, 'Underutilized'),
  };
  const machines = snapshot.machines.map((machine) => {
    const candidate = candidateOf(snapshot, machine);
    const staleness = candidate && replacementCauseOf(snapshot, candidate);
    const reason = staleness ? 'Drifted' : 'Underutilized';
    const verdicts = candidate && [
      staleness,
      nodeRefusals(snapshot, candidate, staleness?.reason ?? reason),
      guards[reason].refusal(candidate),
    ];
    return [
      machine.name,
      machine.phase,
      machine.taints,
      podsHashOf(machine.pods),
      machine.pods.filter(isReady).length,
      verdicts,
    ];
  });
  const pools = snapshot.pools.map(({ object, nodeClass, problems }) => [
    object.spec,
    object.metadata.annotations,
    nodeClass?.metadata.generation,
    nodeClass?.status?.capacityReservations,
    nodeClass && classCapacityOf(nodeClass),
    problems,
  ]);
  const shunned = snapshot.ledger.shunned.filter(({ untilMs }) => untilMs > snapshot.nowMs).length;
  return hashOf([
    machines,
    pools,
    snapshot.objects.nodeOverlays.map(({ spec }) => spec),
    shunned,
    snapshot.demand.length,
    buffersOf(snapshot.objects).map(({ key, chunks }) => [key, chunks.length, chunks[0]]),
    snapshot.catalog.pricedAt,
    Math.floor(snapshot.nowMs / HOUR_MS),
  ]);
}
