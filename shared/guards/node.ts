// Everything that can forbid a move, but for the room and the saving. The search, the planner and the workflow all ask here.

import { reservationRefusal } from '../disruption/savings.ts';
import { isTrue } from '../model/conditions.ts';
import { parseDurationMs, SECOND_MS, timestamp } from '../model/duration.ts';
import type { Pod } from '../model/kube.ts';
import type { BudgetReason, Move } from '../model/move.ts';
import { ANNOTATION } from '../model/names.ts';
import type { NodeClaim } from '../model/node-claim.ts';
import { keyOf } from '../model/pods.ts';
import { describeStatic, isStatic } from '../provisioning/static-pools/replicas.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { pauseOf } from '../snapshot/pause.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { budgetRefusal } from './budgets.ts';
import { consolidatableAtMs, reschedulablePods } from './consolidate-after.ts';
import { resourceClaimRefusal } from './devices.ts';
import { doNotDisruptReason, optOutOf, unsafeToEvictReason } from './do-not-disrupt.ts';
import { wasJustMoved } from './moved-workloads.ts';
import { PdbTally } from './pdbs.ts';
import { isNeededForPeak } from './recurring-load.ts';
import { lastReplicasRefusal, undrainableReplica } from './replicas.ts';
import { rolloutRefusal } from './rollout.ts';
import { surgeRefusal } from './surge/progress.ts';

/** What a drain needs, beyond its pods' own grace, to evict them in turn. */
const SHORTEST_DRAIN_MS = 15 * SECOND_MS;

type Reason = Move['reason'];

/** EC2's advice to leave is only advice, so it overrides nothing. */
export function hasRebalanceRecommendation({ claim }: Machine): boolean {
  return claim?.metadata.annotations?.[ANNOTATION.rebalanceAt] !== undefined;
}

/** With a deadline on its drain, a drifted node need not wait for pods that would hold it for ever. */
export function overridesPods({ machine }: Candidate, reason: Reason): boolean {
  return (
    reason === 'Drifted' &&
    machine.claim?.spec.terminationGracePeriod !== undefined &&
    !hasRebalanceRecommendation(machine)
  );
}

/** The annotations, on the node, the claim or a pod, that forbid it. */
export function optOuts(candidate: Candidate, reason: Reason, nowMs: number): string[] {
  if (reason === 'Expired') return [];
  const { node, claim, pods } = candidate.machine;
  const own = Object.entries({ node, claim }).map(([noun, object]) => {
    const optOut = object && optOutOf(object, object.metadata.creationTimestamp, nowMs);
    return optOut && `the ${noun} has ${optOut}`;
  });
  const ofPods = pods.map(
    (pod) =>
      (overridesPods(candidate, reason) ? undefined : doNotDisruptReason(pod, nowMs)) ?? unsafeToEvictReason(pod),
  );
  return [...own, ...ofPods].filter((text) => text !== undefined);
}

/** Why this node may not go for this reason now, whatever else is moving. */
export function nodeRefusals(snapshot: Snapshot, candidate: Candidate, reason: Reason): string[] {
  const { machine, name } = candidate;
  if (machine.phase === 'leaving') return ['it is already being removed'];
  if (machine.phase === 'booting' || machine.phase === 'cordoned') return ['it is still starting'];
  if (!machine.node) return ['its node is gone'];
  const backoff = snapshot.ledger.moveBackoffs[name];
  const isConsolidation = reason === 'Empty' || reason === 'Underutilized';
  if (isConsolidation && isStatic(candidate.pool))
    return [`${describeStatic(candidate.pool)}, and is never consolidated`];
  const refusals = [
    pauseOf(snapshot.objects, candidate.pool.name),
    backoff &&
      backoff.untilMs > snapshot.nowMs &&
      `its last move was rolled back (${backoff.cause}), so it rests until ${timestamp(backoff.untilMs)}`,
    isConsolidation && !isTrue(machine.node, 'Ready') && 'it is not Ready',
    ...optOuts(candidate, reason, snapshot.nowMs),
    isConsolidation &&
      (resourceClaimRefusal(reschedulablePods(machine.pods)) ?? consolidationRefusal(snapshot, candidate, reason)),
    reason !== 'Expired' && !overridesPods(candidate, reason) && undrainableReplica(machine, snapshot.objects),
    reason !== 'Expired' && !overridesPods(candidate, reason) && surgeRefusal(snapshot, machine),
    reason === 'Drifted' && rolloutRefusal(snapshot, candidate, hasRebalanceRecommendation(machine)),
  ];
  return refusals.filter((text) => typeof text === 'string');
}

function consolidationRefusal(
  snapshot: Snapshot,
  { machine, pool }: Candidate,
  reason: BudgetReason,
): string | undefined {
  const { consolidationPolicy, consolidateAfter } = pool.object.spec.disruption ?? {};
  const tenants = reschedulablePods(machine.pods);
  if (consolidateAfter === 'Never') return `NodePool ${pool.name} has consolidateAfter: Never`;
  if (tenants.length > 0 && (reason === 'Empty' || consolidationPolicy === 'WhenEmpty'))
    return `it has pods, and NodePool ${pool.name} consolidates only WhenEmpty`;
  const paidFor = tenants.length > 0 && reservationRefusal(machine);
  if (paidFor) return paidFor;
  if (consolidatableAtMs(machine, pool, snapshot.nowMs) > snapshot.nowMs)
    return `it is new, or a pod came or went within consolidateAfter (${consolidateAfter ?? '0s'})`;
  const slow = tenants.find((pod) => outlastsDrain(pod, machine.claim));
  if (slow)
    return `pod ${keyOf(slow)} takes as long to stop as terminationGracePeriod allows, so a drain would delete it at once, past its PDB`;
  const newcomer = tenants.find((pod) => wasJustMoved(pod, snapshot));
  return newcomer && `pod ${keyOf(newcomer)} was just moved`;
}

function outlastsDrain({ spec }: Pod, claim: NodeClaim | undefined): boolean {
  const graceMs = (spec.terminationGracePeriodSeconds ?? 0) * SECOND_MS;
  return graceMs + SHORTEST_DRAIN_MS > parseDurationMs(claim?.spec.terminationGracePeriod ?? 'Never');
}

/** Admits nodes to one move, one at a time, as far as budgets and PDBs reach beside the moves already in the snapshot. */
export class MoveGuard {
  readonly candidates: Candidate[] = [];
  private readonly pdbs: PdbTally;

  constructor(
    private readonly snapshot: Snapshot,
    private readonly reason: Reason,
  ) {
    this.pdbs = new PdbTally(snapshot);
  }

  /** Gives the reason when it refuses. */
  admit(candidate: Candidate): string | undefined {
    const refusal = this.refusal(candidate);
    if (refusal) return refusal;
    this.candidates.push(candidate);
    this.pdbs.spend(candidate.machine);
    return undefined;
  }

  refusal(candidate: Candidate): string | undefined {
    const { snapshot, reason } = this;
    if (reason === 'Expired') return undefined;
    const going = [...this.candidates, candidate]
      .filter(({ pool }) => pool.name === candidate.pool.name)
      .map(({ machine }) => machine);
    return (
      (overridesPods(candidate, reason) ? undefined : this.pdbs.refusal(candidate.machine)) ??
      budgetRefusal(snapshot, candidate.pool, reason, going.length) ??
      (reason !== 'Drifted' && isNeededForPeak(snapshot, candidate.pool.name, going)
        ? 'the load of its pool swings, and is likely to need it again soon'
        : undefined) ??
      lastReplicasRefusal(
        snapshot,
        candidate.machine,
        this.candidates.map(({ machine }) => machine),
      )
    );
  }
}
