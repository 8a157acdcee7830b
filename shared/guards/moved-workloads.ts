// The ledger records which workloads were moved, so that their new pods are not moved again at once, and a rollout can wait for them.

import { pickEntries } from '../model/collections.ts';
import { MINUTE_MS, SECOND_MS } from '../model/duration.ts';
import { hashOf } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import type { Ledger } from '../model/ledger.ts';
import type { Move } from '../model/move.ts';
import { controllerOf, createdAtMs, isDeleting, isReady, isWorkloadPod, needsReplacement } from '../model/pods.ts';
import { workloadOf } from '../model/workloads.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';

/** For this long a replacement pod counts as starting: it delays a rollout, but does not halt it. */
export const STARTING_MS = 10 * MINUTE_MS;
/** One rollback may be bad luck. So many in a row need a person. */
export const MOST_ROLLBACKS = 3;
export const MOVE_COOLDOWN_MS = 10 * MINUTE_MS;
/** A move may take fifteen minutes to start its drain, and the drain as long again. */
const MEMORY_MS = 30 * MINUTE_MS + MOVE_COOLDOWN_MS;
/** Keeps the ledger far below a ConfigMap's 1 MiB. */
const MOST_WORKLOADS = 2000;

export function workloadKey(pod: Pod): string {
  return hashOf(workloadOf(pod));
}

export function noteMoved(ledger: Ledger, move: Move, machines: readonly Machine[]): Ledger {
  const moved = { ...ledger.moved };
  for (const machine of machines) {
    for (const pod of machine.pods.filter(needsReplacement)) {
      const key = workloadKey(pod);
      // A pod that was not Ready before says nothing about the node that it goes to.
      const isWatched = move.reason === 'Drifted' && isReady(pod) && controllerOf(pod)?.kind !== 'Job';
      // Creation times have whole seconds.
      const sinceMs = moved[key]?.sinceMs ?? Math.floor(move.startedAtMs / SECOND_MS) * SECOND_MS;
      moved[key] = {
        sinceMs,
        untilMs: move.startedAtMs + MEMORY_MS,
        rollout: isWatched ? machine.poolName : moved[key]?.rollout,
      };
    }
  }
  return { ...ledger, moved: Object.fromEntries(Object.entries(moved).slice(-MOST_WORKLOADS)) };
}

export function wasJustMoved(pod: Pod, { ledger, nowMs }: Snapshot): boolean {
  return (
    nowMs - createdAtMs(pod) < MOVE_COOLDOWN_MS &&
    createdAtMs(pod) >= (ledger.moved[workloadKey(pod)]?.sinceMs ?? Infinity)
  );
}

/** Replacement pods of a drift rollout that are not Ready, with the pool that waits for them. */
export function unreadyReplacements({ ledger, objects }: Snapshot): { pod: Pod; poolName: string }[] {
  if (!Object.values(ledger.moved).some((moved) => moved.rollout)) return [];
  return objects.pods.flatMap((pod) => {
    const moved = isWorkloadPod(pod) && !isDeleting(pod) && !isReady(pod) ? ledger.moved[workloadKey(pod)] : undefined;
    return moved?.rollout && createdAtMs(pod) >= moved.sinceMs ? [{ pod, poolName: moved.rollout }] : [];
  });
}

/** A workload whose pods are not Ready is kept, so that its rollout stays halted. */
export function forgetMoved(ledger: Ledger, snapshot: Snapshot): Ledger {
  const awaited = new Set(unreadyReplacements(snapshot).map(({ pod }) => workloadKey(pod)));
  return {
    ...ledger,
    moved: pickEntries(ledger.moved, (moved, key) => moved.untilMs > snapshot.nowMs || awaited.has(key)),
  };
}
