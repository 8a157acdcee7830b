import { isLastToGo } from '../guards/replicas.ts';
import { type Deployments, surgeOf } from '../guards/surge/progress.ts';
import { conditionOf, isTrue } from '../model/conditions.ts';
import { MINUTE_MS } from '../model/duration.ts';
import type { Pod } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import type { NodeClaim } from '../model/node-claim.ts';
import { keyOf } from '../model/pods.ts';
import { packPods } from '../packing/pack.ts';
import { pauseOf } from '../snapshot/pause.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { deletedAtMs } from './drain.ts';

/** How long a drain that nobody can call off waits for room that is on its way. */
const PATIENCE_MS = 5 * MINUTE_MS;
/** Expiry is in no hurry, and a successor may be slow to start. */
const EXPIRY_PATIENCE_MS = 30 * MINUTE_MS;

function isOurDoing(claim: NodeClaim): boolean {
  return isTrue(claim, 'DisruptionReason');
}

export function isVoluntary(claim: NodeClaim): boolean {
  return isOurDoing(claim) && conditionOf(claim, 'DisruptionReason')?.reason !== 'Expired';
}

/** Whether a drain still looks at the rest of the cluster before it evicts. */
export function awaitsRoom(claim: NodeClaim, nowMs: number): boolean {
  return isVoluntary(claim) || nowMs < deletedAtMs(claim) + (isOurDoing(claim) ? EXPIRY_PATIENCE_MS : PATIENCE_MS);
}

export interface Gate {
  /** The reason, if any, not to evict a pod yet. A PDB has its own say afterwards. */
  reasonToWait(pod: Pod): string | undefined;
  /** The node that is counted on to take the pod's successor. */
  roomOf?(pod: Pod): string | undefined;
  /** Whether the pod is to surge now, and be evicted in a later round. */
  surges?(pod: Pod): boolean;
}

export function evictionGate(snapshot: Snapshot, claim: NodeClaim, deployments?: Deployments): Gate {
  const pause = isVoluntary(claim) ? pauseOf(snapshot.objects, claim.metadata.labels?.[LABEL.nodePool]) : undefined;
  if (pause) return { reasonToWait: () => pause };
  const packing = packPods(snapshot, { effort: 0.1 });
  const machines = new Map(snapshot.machines.map((machine) => [machine.name, machine]));
  const rooms = new Map(packing.placements.map(({ pod, machine }) => [keyOf(pod), machines.get(machine)]));
  const hopeless = new Set(packing.unschedulable.map(({ pod }) => keyOf(pod)));
  const demand = new Set(snapshot.demand.map(keyOf));

  const reasonToWait: Gate['reasonToWait'] = (pod) => {
    const key = keyOf(pod);
    const surge = surgeOf(pod, snapshot, deployments);
    // A node that must go does not wait for a surge that cannot succeed.
    if (surge && 'reason' in surge && (surge.stage === 'waiting' || isVoluntary(claim))) return surge.reason;
    // A node that someone deleted, or that AWS is taking, does not wait for room that is not coming.
    if (!demand.has(key) || (hopeless.has(key) && !isOurDoing(claim))) return undefined;
    const phase = rooms.get(key)?.phase;
    const goesWithoutRoom = hopeless.has(key) && !isVoluntary(claim);
    if (phase !== 'ready' && phase !== 'cordoned' && !goesWithoutRoom) return `${key} waits for room on another node`;
    return isLastToGo(pod, snapshot) ? `${key} waits for another replica to be Ready` : undefined;
  };
  return {
    reasonToWait,
    roomOf: (pod) => rooms.get(keyOf(pod))?.name,
    surges: (pod) => surgeOf(pod, snapshot, deployments)?.stage === 'due',
  };
}
