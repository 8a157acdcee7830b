// The planner's one decision: what to buy, which moves to start or call off, and the ledger that commits to it all.
import { type Admission, admitProposals } from '../disruption/admission.ts';
import { takeEmptyNodes } from '../disruption/emptiness.ts';
import { Pass } from '../disruption/pass.ts';
import { urgentObjection } from '../disruption/recheck.ts';
import { forgetMoved, noteMoved } from '../guards/moved-workloads.ts';
import { followSwings, notePurchase, noteShrink } from '../guards/recurring-load.ts';
import { followSoaks, noteSoak } from '../guards/soak.ts';
import { groupBy } from '../model/collections.ts';
import { isTrue } from '../model/conditions.ts';
import type { Ledger } from '../model/ledger.ts';
import type { Move, Proposal } from '../model/move.ts';
import type { NodeClaim } from '../model/node-claim.ts';
import type { Packing, PlannedLaunch } from '../packing/types.ts';
import { stockedPurchaseOf } from '../provisioning/buffers/pack.ts';
import { type Standing, standingsOf } from '../provisioning/buffers/status.ts';
import { type Capacity, provision } from '../provisioning/provision.ts';
import { withClaims } from '../simulation/changes.ts';
import { newClaim } from '../simulation/new-claim.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { withoutExpired } from './ledger-changes.ts';

export interface Decision extends Admission, Pick<Capacity, 'packing' | 'surplus' | 'obstacles'> {
  /** The most urgent first. */
  claims: NodeClaim[];
  buffers: Standing[];
  /** Moves that have lost their room, or are paused. While there are any, nothing else is decided: their pods are not real demand. */
  cancelled: { move: Move; cause: string }[];
}

export function decide(given: Snapshot, proposals: readonly Proposal[], nameFor: (prefix: string) => string): Decision {
  const { snapshot, packing, headroom, replicas, surplus, obstacles } = provision(given, nameFor);
  const cancelled = snapshot.ledger.moves.flatMap((move) => {
    const cause = move.stage === 'draining' ? undefined : urgentObjection(snapshot, move, packing);
    return cause ? [{ move, cause }] : [];
  });
  const found = { packing, obstacles, cancelled, buffers: standingsOf(snapshot, headroom), admitted: [], refused: [] };
  if (cancelled.length > 0) return { ...found, surplus: [], claims: [] };

  const bought = headroom.launches.flatMap((launch) =>
    snapshot.pools
      .filter(({ name }) => name === launch.poolName)
      .map((pool) => ({ launch, claim: newClaim(nameFor(pool.name), pool, stockedPurchaseOf(launch)) })),
  );
  const claims = [...replicas, ...bought]
    .sort((a, b) => urgencyOf(b.launch) - urgencyOf(a.launch))
    .map(({ claim }) => claim);
  const pass = new Pass(snapshot, packing);
  takeEmptyNodes(pass);
  const wanted = [...pass.proposals, ...proposals];
  if (wanted.length === 0) return { ...found, surplus, claims };

  const launched = withClaims(
    snapshot,
    bought.map(({ claim }) => claim),
  );
  const demand = [...packing.placements.map(({ pod }) => pod), ...packing.launches.flatMap(({ pods }) => pods)];
  const chunks = [
    ...headroom.placements.map(({ pod }) => pod),
    ...headroom.launches.flatMap((launch) => launch.chunks ?? []),
  ];
  return { ...found, surplus, claims, ...admitProposals({ ...launched, demand, chunks }, wanted, nameFor) };
}

/** Pods on nodes that are being taken away have the least time, and a node with no pods can wait for the others. */
function urgencyOf({ pods }: PlannedLaunch): number {
  return Number(pods.length > 0) + Number(pods.some((pod) => pod.spec.nodeName));
}

/** The ledger with what this pass has learned, and without what has run its course. */
export function remembering(ledger: Ledger, snapshot: Snapshot, packing: Packing): Ledger {
  let next = followSwings(forgetMoved(withoutExpired(ledger, snapshot.nowMs), snapshot), snapshot);
  next = followSoaks(next, snapshot);
  for (const [poolName, launches] of groupBy(packing.launches, (launch) => launch.poolName)) {
    const pending = launches.flatMap(({ pods }) => pods).filter((pod) => !pod.spec.nodeName);
    if (pending.length > 0) next = notePurchase(next, snapshot, poolName, pending);
  }
  return next;
}

export function withAdmitted(ledger: Ledger, { move, candidates }: Decision['admitted'][number]): Ledger {
  let next = noteMoved(
    noteSoak({ ...ledger, moves: [...ledger.moves, move] }, move, candidates),
    move,
    candidates.map(({ machine }) => machine),
  );
  if (move.reason !== 'Empty' && move.reason !== 'Underutilized') return next;
  for (const { pool } of candidates) next = noteShrink(next, pool.name, move.startedAtMs);
  return next;
}

/** Nothing is left of its nodes but instances that are shutting down. */
export function isSpent(move: Move, claims: readonly NodeClaim[]): boolean {
  return claims.every((claim) => !move.claims.includes(claim.metadata.name) || isTrue(claim, 'InstanceTerminating'));
}
