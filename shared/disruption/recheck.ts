// Whether a move that has tainted its nodes should still go ahead.

import { allowanceOf } from '../guards/budgets.ts';
import { podsHashOf } from '../guards/consolidate-after.ts';
import { optOuts, overridesPods } from '../guards/node.ts';
import { PdbTally } from '../guards/pdbs.ts';
import { haltedRolloutsOf } from '../guards/rollout.ts';
import { MINUTE_MS } from '../model/duration.ts';
import type { Pod } from '../model/kube.ts';
import type { Move } from '../model/move.ts';
import { ANNOTATION } from '../model/names.ts';
import { isDeleting, keyOf } from '../model/pods.ts';
import type { Packing } from '../packing/types.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { candidatesOf } from '../snapshot/candidates.ts';
import { pauseOf } from '../snapshot/pause.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { replacementCauseOf } from './drift-and-expiry.ts';

export const MOVE_TIMEOUT_MS = 15 * MINUTE_MS;

/** It goes whether or not the move does. */
export function isForcedOut({ claim, node }: Machine): boolean {
  return isDeleting(claim) || isDeleting(node) || claim?.metadata.annotations?.[ANNOTATION.interruptedAt] !== undefined;
}

/** The move's own nodes, but for those that something else has taken out of its hands. */
function sourcesOf(snapshot: Snapshot, move: Move): Candidate[] {
  return candidatesOf(snapshot, move.claims).filter(({ machine }) => !isForcedOut(machine));
}

/** `packing` serves the snapshot's demand, which includes the pods of this move. */
export function objectionTo(snapshot: Snapshot, move: Move, packing: Packing): string | undefined {
  const urgent = urgentObjection(snapshot, move, packing);
  if (urgent || move.reason === 'Expired') return urgent;
  const sources = sourcesOf(snapshot, move);
  for (const candidate of sources) {
    const objection =
      optOuts(candidate, move.reason, snapshot.nowMs)[0] ??
      (allowanceOf(snapshot, candidate.pool, move.reason).allowed === 0
        ? `a budget of NodePool ${candidate.pool.name} now allows no node`
        : undefined) ??
      (move.reason === 'Drifted' ? driftObjection(snapshot, candidate) : undefined);
    if (objection) return objection;
  }
  // Once replacements are paid for, pods that merely left are no reason to stop. New ones cannot pass the taint.
  const isWhole = sources.length === move.claims.length;
  const hasChanged = podsHashOf(sources.flatMap(({ machine }) => machine.pods)) !== move.podsHash;
  if (move.stage === 'checking' && move.reason !== 'Drifted' && isWhole && hasChanged) return 'a pod came or went';
  return undefined;
}

/** Other drains may have taken a PDB's allowance since the move began. They give it back as their successors turn Ready. */
export function pdbObjectionTo(snapshot: Snapshot, move: Move): string | undefined {
  if (move.reason === 'Expired') return undefined;
  const pdbs = new PdbTally(snapshot, snapshot.machines);
  return sourcesOf(snapshot, move).flatMap((candidate) =>
    overridesPods(candidate, move.reason) ? [] : (pdbs.refusal(candidate.machine) ?? []),
  )[0];
}

/** What the planner checks on every pass, without waiting for the workflow's next look. */
export function urgentObjection(snapshot: Snapshot, move: Move, packing: Packing): string | undefined {
  const pauses = sourcesOf(snapshot, move).flatMap(({ pool }) => pauseOf(snapshot.objects, pool.name) ?? []);
  return pauses[0] ?? roomObjection(snapshot, move, packing);
}

function driftObjection(snapshot: Snapshot, candidate: Candidate): string | undefined {
  if (!replacementCauseOf(snapshot, candidate)) return 'it is no longer drifted';
  return haltedRolloutsOf(snapshot).get(candidate.pool.name);
}

/** A move that would make the planner buy another node, or leave a pod without one, is not the move that was weighed. */
function roomObjection(snapshot: Snapshot, move: Move, packing: Packing): string | undefined {
  if (move.reason === 'Expired') return undefined;
  const nodes = new Set(sourcesOf(snapshot, move).map(({ machine }) => machine.name));
  const roomless: Pod[] = [
    ...packing.launches.flatMap(({ pods }) => pods),
    ...packing.unschedulable.map(({ pod }) => pod),
  ];
  const pod = roomless.find(({ spec }) => nodes.has(spec.nodeName ?? ''));
  if (!pod) return undefined;
  const lost = snapshot.objects.nodeClaims.find(
    (claim) => move.replacements.includes(claim.metadata.name) && isDeleting(claim),
  );
  const cause = lost?.metadata.annotations?.[ANNOTATION.terminationReason] ?? 'It was deleted';
  return lost
    ? `its replacement ${lost.metadata.name} is gone. ${cause}`
    : `pod ${keyOf(pod)} would no longer have room`;
}
