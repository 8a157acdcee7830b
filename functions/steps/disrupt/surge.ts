// A move's surges come before its point of no return, so that one which fails leaves the node and the pod as they were.

import { podsOn } from '../../../shared/disruption/planned-move.ts';
import { candidatesStillIn } from '../../../shared/disruption/recheck.ts';
import { doNotDisruptBlocker } from '../../../shared/guards/do-not-disrupt.ts';
import { overridesPods } from '../../../shared/guards/node.ts';
import { type Surge, surgeOf } from '../../../shared/guards/surge/progress.ts';
import { isSurged } from '../../../shared/guards/surge/record.ts';
import type { Pod } from '../../../shared/model/kube.ts';
import type { Move } from '../../../shared/model/move.ts';
import { bindingScope } from '../../../shared/scheduling/binding.ts';
import type { Snapshot } from '../../../shared/snapshot/types.ts';
import type { KubeClient } from '../../adapters/kube/client.ts';
import { readDeployments } from '../../adapters/kube/surge.ts';

/** Those that the move must see through, or fail for. The drain sees to the others. */
export async function openSurgesOf(
  kube: KubeClient,
  snapshot: Snapshot,
  move: Move,
): Promise<(Surge & { pod: Pod })[]> {
  if (move.reason === 'Expired') return [];
  const candidates = candidatesStillIn(snapshot, move);
  const deployments = await readDeployments(kube, podsOn(candidates));
  // A replacement opens to the scheduler only once the drain has filled its seats.
  const isShutOut = (pod: Pod): boolean =>
    move.replacements.length > 0 && snapshot.policy.seatPods && bindingScope(pod, snapshot) === 'scheduler';
  return candidates.flatMap((candidate) =>
    candidate.machine.pods.flatMap((pod) => {
      const surge = surgeOf(pod, snapshot, deployments);
      if (!surge || surge.stage === 'done') return [];
      const isLeftToDrain =
        surge.stage === 'impossible'
          ? overridesPods(candidate, move.reason)
          : !isSurged(pod) && (isShutOut(pod) || doNotDisruptBlocker(pod, snapshot.nowMs));
      return isLeftToDrain ? [] : [{ ...surge, pod }];
    }),
  );
}
