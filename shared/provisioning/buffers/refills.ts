// A move may leave less headroom than planned: the scheduler puts its pods there, or a replacement offers less than a
// NodeOverlay promised. The buffer then buys that back.
// Consolidating the new node could begin the same round again, so it rests. It still goes as soon as it is not needed.

import { orderOf } from '../../model/claim-records.ts';
import { pickEntries } from '../../model/collections.ts';
import { HOUR_MS, timestamp } from '../../model/duration.ts';
import type { Ledger } from '../../model/ledger.ts';
import type { NodeClaim } from '../../model/node-claim.ts';
import type { Snapshot } from '../../snapshot/types.ts';

const REST_MS = 6 * HOUR_MS;

/** Notes those of a plan's claims that are such refills, and forgets the rests that are over. */
export function noteRefills(
  ledger: Ledger,
  { nowMs, ledger: { moves } }: Snapshot,
  claims: readonly NodeClaim[],
): Ledger {
  const isConsolidating = moves.some(({ reason }) => reason === 'Underutilized');
  const bought = isConsolidating
    ? claims.filter((claim) => orderOf(claim)?.headroom && !orderOf(claim)?.seats.length)
    : [];
  const refills = {
    ...pickEntries(ledger.refills ?? {}, (untilMs) => untilMs > nowMs),
    ...Object.fromEntries(bought.map(({ metadata }) => [metadata.name, nowMs + REST_MS])),
  };
  return { ...ledger, refills: Object.keys(refills).length > 0 ? refills : undefined };
}

export function refillRefusal({ ledger, nowMs }: Snapshot, claimName: string): string | undefined {
  const untilMs = ledger.refills?.[claimName] ?? 0;
  return untilMs > nowMs
    ? `it bought back headroom that a consolidation had taken, so it rests until ${timestamp(untilMs)}`
    : undefined;
}
