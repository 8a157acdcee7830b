// The planner's check of a proposal, which was weighed against an older cluster, beside moves that may not have begun.

import { offeringKey } from '../catalog/offerings.ts';
import { isOverdrawn } from '../catalog/reservations/counts.ts';
import { podsHashOf } from '../guards/consolidate-after.ts';
import { MoveGuard, nodeRefusals } from '../guards/node.ts';
import type { Proposal } from '../model/move.ts';
import { parseResources, type Resources, sumResources } from '../model/resources.ts';
import { packPods } from '../packing/pack.ts';
import { packHeadroom } from '../provisioning/buffers/pack.ts';
import { countRefusal } from '../provisioning/static-pools/replacement.ts';
import { type Commitment, commitmentOf, withMove } from '../simulation/changes.ts';
import { type Candidate, candidatesOf } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { replacementCauseOf } from './drift-and-expiry.ts';
import { withoutRoomless } from './replacements.ts';

export interface Admission {
  admitted: (Commitment & { candidates: Candidate[] })[];
  refused: { proposal: Proposal; reason: string }[];
}

/** `snapshot.demand` and `snapshot.chunks` must hold only those that have room, so that any purchase on top is the move's doing. */
export function admitProposals(
  snapshot: Snapshot,
  proposals: readonly Proposal[],
  nameFor: (prefix: string) => string,
): Admission {
  const admission: Admission = { admitted: [], refused: [] };
  let current = snapshot;
  for (const proposal of proposals) {
    const candidates = candidatesOf(current, proposal.claims);
    const commitment = commitmentOf(current, proposal, nameFor);
    const next = commitment && withMove(current, commitment);
    const reason =
      sourceRefusal(current, proposal, candidates) ??
      (next ? roomRefusal(next, proposal) : 'the pool of a replacement cannot launch');
    if (reason) {
      admission.refused.push({ proposal, reason });
    } else if (commitment && next) {
      admission.admitted.push({ ...commitment, candidates });
      current = proposal.reason === 'Expired' ? withoutRoomless(next) : next;
    }
  }
  return admission;
}

function sourceRefusal(snapshot: Snapshot, proposal: Proposal, candidates: readonly Candidate[]): string | undefined {
  const { reason, claims, podsHash } = proposal;
  if (candidates.length < claims.length) return 'a node is gone';
  if (podsHashOf(candidates.flatMap(({ machine }) => machine.pods)) !== podsHash) return 'a pod came or went';
  const guard = new MoveGuard(snapshot, reason);
  for (const candidate of candidates) {
    if ((reason === 'Drifted' || reason === 'Expired') && replacementCauseOf(snapshot, candidate)?.reason !== reason)
      return `it is no longer ${reason.toLowerCase()}`;
    const refusal =
      nodeRefusals(snapshot, candidate, reason)[0] ??
      countRefusal(snapshot, proposal, candidate) ??
      guard.admit(candidate);
    if (refusal) return refusal;
  }
  return undefined;
}

function roomRefusal(next: Snapshot, { reason, replacements }: Proposal): string | undefined {
  for (const { poolName, offerings } of replacements) {
    const pool = next.pools.find(({ name }) => name === poolName);
    const offered = new Set(pool?.types.flatMap((type) => type.offerings.map(offeringKey)));
    if (!pool || !offerings.every((offering) => offered.has(offeringKey(offering))))
      return 'an offering is no longer available';
    if (isOverdrawn(next, offerings)) return 'a capacity reservation or placement group has no room for it any more';
    const total = sumResources(next.pools.map(({ usage }) => usage));
    if (exceeds(pool.usage, pool.limits) || exceeds(total, parseResources(next.policy.limits)))
      return 'its replacements would exceed a limit';
  }
  if (reason === 'Expired') return undefined;
  const packing = packPods(next, { effort: 0.1 });
  if (packing.launches.length + packing.unschedulable.length > 0) return 'the room that it counted on is taken';
  const losesHeadroom =
    reason !== 'Drifted' && packHeadroom(next, packing, { noLaunches: true }).unschedulable.length > 0;
  return losesHeadroom ? 'a CapacityBuffer needs the room that it counted on' : undefined;
}

function exceeds(usage: Resources, limits: Resources): boolean {
  return Object.entries(limits).some(([name, limit]) => (usage[name] ?? 0) > limit);
}
