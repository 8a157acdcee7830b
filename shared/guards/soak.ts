// A pool that soaks replaces one drifted node, and the rest only once that node's pods have stayed healthy.

import { remember } from '../model/cache.ts';
import { conditionOf } from '../model/conditions.ts';
import { parseDurationMs, SECOND_MS, timestamp } from '../model/duration.ts';
import { hashOf } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import type { Ledger, Soak } from '../model/ledger.ts';
import type { Move } from '../model/move.ts';
import { ANNOTATION } from '../model/names.ts';
import { controllerOf, isDeleting, isMirrorPod, isReady, isWorkloadPod, keyOf } from '../model/pods.ts';
import { soakOf } from '../model/pool-settings.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { fingerprintOf } from '../snapshot/fingerprint.ts';
import { problemOfClass } from '../snapshot/pools.ts';
import type { Machine, Pool, Snapshot } from '../snapshot/types.ts';
import { driftOf } from './drift.ts';
import { createdAtMs, MOST_ROLLBACKS, STARTING_MS, workloadKey } from './moved-workloads.ts';

/** Keeps the ledger far below a ConfigMap's 1 MiB. */
const MOST_WORKLOADS = 500;

interface Fleet {
  drifted: Machine[];
  current: Machine[];
}

const revisions = new WeakMap<Pool, string>();
const refusals = new WeakMap<Snapshot, Map<string, { reason?: string }>>();

/** Changes with anything that can drift a node. */
function revisionOf(pool: Pool): string {
  return remember(revisions, pool, () => {
    const { amis, subnets, securityGroups } = pool.nodeClass?.status ?? {};
    const ids = [amis, subnets, securityGroups].map((list) => list?.map(({ id }) => id).sort());
    return hashOf([fingerprintOf(pool).fields, pool.requirements, ids]);
  });
}

function recordOf(ledger: Ledger, pool: Pool): Soak | undefined {
  const soak = ledger.soaks?.[pool.name];
  return soak && soakOf(pool.object) && soak.revision === revisionOf(pool) ? soak : undefined;
}

function fleetOf(snapshot: Snapshot, pool: Pool): Fleet {
  const fleet: Fleet = { drifted: [], current: [] };
  for (const machine of snapshot.machines)
    if (machine.ours && machine.poolName === pool.name)
      fleet[driftOf(snapshot, machine, pool) ? 'drifted' : 'current'].push(machine);
  return fleet;
}

function isMoving({ ledger }: Snapshot, { drifted }: Fleet): boolean {
  const going = new Set(ledger.moves.flatMap(({ reason, claims }) => (reason === 'Drifted' ? claims : [])));
  return drifted.some(({ claim }) => going.has(claim?.metadata.name ?? ''));
}

/** The moved workloads' pods on nodes that have the change. With only DaemonSets among them, nothing is proven. */
function witnessesOf(soak: Soak, { current }: Fleet): Pod[] {
  const workloads = new Set(soak.workloads);
  return current
    .flatMap((machine) => (machine.phase === 'leaving' ? [] : machine.pods))
    .filter((pod) => !isDeleting(pod) && createdAtMs(pod) >= soak.sinceMs && workloads.has(workloadKey(pod)));
}

/** A Job's pod stops being Ready when its work is done. */
function isLasting(pod: Pod): boolean {
  return controllerOf(pod)?.kind !== 'Job';
}

/** It is judged but not waited for, as a busy pool always has some pod that is starting. */
function isLatecomer(pod: Pod, { movedAtMs }: Soak): boolean {
  return createdAtMs(pod) > (movedAtMs ?? Infinity);
}

function isAwaited(pod: Pod, soak: Soak): boolean {
  return isLasting(pod) && !isReady(pod) && !isLatecomer(pod, soak);
}

/** The cause. */
export function soakHaltOf(snapshot: Snapshot, pool: Pool): string | undefined {
  const halted = pool.isValid ? recordOf(snapshot.ledger, pool)?.halted : undefined;
  return halted && `its soak failed: ${halted} (another value for ${ANNOTATION.soak} resumes it)`;
}

/** Why no further drifted node of this pool may go now. */
export function soakRefusal(snapshot: Snapshot, pool: Pool): string | undefined {
  if (!soakOf(pool.object)) return undefined;
  const known = remember(refusals, snapshot, () => new Map());
  return remember(known, pool.name, () => ({ reason: reasonToWait(snapshot, pool) })).reason;
}

function reasonToWait(snapshot: Snapshot, pool: Pool): string | undefined {
  const soak = recordOf(snapshot.ledger, pool);
  if (soak?.hasPassed) return undefined;
  const fleet = fleetOf(snapshot, pool);
  if (isMoving(snapshot, fleet)) return `one node goes first, and soaks for ${soakOf(pool.object)}`;
  if (!soak || !witnessesOf(soak, fleet).some((pod) => isWorkloadPod(pod) || isAwaited(pod, soak))) return undefined;
  return soak.healthySinceMs === undefined
    ? 'the soak begins once the pods of its first node are Ready'
    : `the rollout soaks until ${timestamp(soak.healthySinceMs + parseDurationMs(soak.duration))}`;
}

/** In the commit that starts the move, so that no crash can lose what to watch. */
export function noteSoak(ledger: Ledger, move: Move, candidates: readonly Candidate[]): Ledger {
  const [candidate] = candidates;
  const duration = candidate && move.reason === 'Drifted' ? soakOf(candidate.pool.object) : undefined;
  if (!candidate || !duration) return ledger;
  const { pool, machine } = candidate;
  // Creation times have whole seconds.
  const sinceMs = Math.floor(move.startedAtMs / SECOND_MS) * SECOND_MS;
  const soak = recordOf(ledger, pool) ?? { revision: revisionOf(pool), duration, workloads: [], sinceMs, rollbacks: 0 };
  if (soak.hasPassed) return ledger;
  // A pod that was not Ready before says nothing about the node that it goes to.
  const ready = machine.pods.filter((pod) => isReady(pod) && !isMirrorPod(pod)).map(workloadKey);
  const workloads = [...new Set([...soak.workloads, ...ready])].slice(-MOST_WORKLOADS);
  return { ...ledger, soaks: { ...ledger.soaks, [pool.name]: { ...soak, workloads, move: move.id } } };
}

/** Starts each soak's clock, and passes or halts it. One with no drifted node left is forgotten. */
export function followSoaks(ledger: Ledger, snapshot: Snapshot): Ledger {
  if (!ledger.soaks) return ledger;
  const soaks = snapshot.pools.flatMap((pool): [string, Soak][] => {
    const { nodeClass } = pool;
    // A broken pool drifts nothing, which must not pass for a rollout that is over.
    const isBroken = !pool.isValid || !nodeClass || problemOfClass(snapshot, nodeClass.metadata.name, nodeClass);
    const soak = isBroken ? ledger.soaks?.[pool.name] : recordOf(ledger, pool);
    if (!soak) return [];
    if (isBroken) return [[pool.name, soak]];
    const fleet = fleetOf(snapshot, pool);
    if (fleet.drifted.length === 0) return [];
    return [[pool.name, judged(afterMove(resumed(soak, pool), ledger, snapshot.nowMs), snapshot, fleet)]];
  });
  return { ...ledger, soaks: soaks.length > 0 ? Object.fromEntries(soaks) : undefined };
}

function resumed(soak: Soak, pool: Pool): Soak {
  const duration = soakOf(pool.object) ?? soak.duration;
  if (duration === soak.duration) return soak;
  return { ...soak, duration, ...(soak.halted && { halted: undefined, healthySinceMs: undefined, rollbacks: 0 }) };
}

function afterMove(soak: Soak, { moves, moveBackoffs }: Ledger, nowMs: number): Soak {
  if (!soak.move || moves.some(({ id }) => id === soak.move)) return soak;
  const cause = Object.values(moveBackoffs).find(({ move }) => move === soak.move)?.cause;
  const rollbacks = cause === undefined ? 0 : soak.rollbacks + 1;
  const halted =
    rollbacks < MOST_ROLLBACKS ? soak.halted : `${rollbacks} moves in a row were rolled back, the last as ${cause}`;
  const movedAtMs = soak.healthySinceMs === undefined ? nowMs : soak.movedAtMs;
  return { ...soak, move: undefined, movedAtMs, rollbacks, halted };
}

function judged(soak: Soak, snapshot: Snapshot, fleet: Fleet): Soak {
  if (soak.hasPassed || soak.halted) return soak;
  const { nowMs } = snapshot;
  const witnesses = witnessesOf(soak, fleet);
  const lasting = witnesses.filter(isLasting);
  const [halted] = lasting.flatMap((pod) => ailmentOf(pod, soak, nowMs) ?? []);
  if (halted) return { ...soak, halted };
  const tenants = witnesses.filter(isWorkloadPod);
  if (tenants.length === 0) return { ...soak, healthySinceMs: undefined };
  const isServing = tenants.some((pod) => isReady(pod) || !isLasting(pod));
  if (isMoving(snapshot, fleet) || !isServing || witnesses.some((pod) => isAwaited(pod, soak))) return soak;
  const changes = lasting.map((pod) => Math.max(readinessChangedAtMs(pod), restartedAtMs(pod)));
  const healthySinceMs = soak.healthySinceMs ?? (Math.max(0, ...changes) || nowMs);
  const hasPassed = nowMs >= healthySinceMs + parseDurationMs(soak.duration);
  return { ...soak, healthySinceMs, ...(hasPassed && { hasPassed, workloads: [] }) };
}

/** The pod's own times tell of a fault that came and went between two looks. */
function ailmentOf(pod: Pod, soak: Soak, nowMs: number): string | undefined {
  const where = `pod ${keyOf(pod)} on node ${pod.spec.nodeName}`;
  // From its creation, so that a crash loop, which is Ready for a moment now and then, cannot put it off.
  const dueMs = createdAtMs(pod) + STARTING_MS;
  if (soak.healthySinceMs !== undefined) {
    if (restartedAtMs(pod) > soak.healthySinceMs) return `${where} restarted`;
    // One that came later had yet to turn Ready.
    const wasReady = !isLatecomer(pod, soak) && Date.parse(pod.status?.startTime ?? '') <= soak.healthySinceMs;
    if (readinessChangedAtMs(pod) > Math.max(soak.healthySinceMs, wasReady ? 0 : dueMs))
      return `${where} stopped being Ready`;
  }
  return !isReady(pod) && nowMs > dueMs ? `${where} is not Ready` : undefined;
}

function readinessChangedAtMs(pod: Pod): number {
  return Date.parse(conditionOf(pod, 'Ready')?.lastTransitionTime ?? '') || 0;
}

function restartedAtMs({ status }: Pod): number {
  const containers = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  return Math.max(0, ...containers.map(({ lastState }) => Date.parse(lastState?.terminated?.finishedAt ?? '') || 0));
}
