// Promise 10: no move ends a pod that nothing would finish or bring back.

import { ANNOTATION } from '../../shared/model/names.ts';
import { SAFE_TO_EVICT } from '../../shared/model/opt-outs.ts';
import { keyOf } from '../client/informer.ts';
import type { Check, WorldView } from './check.ts';
import { podMovedBy } from './queries.ts';

export function workIsFinished(world: WorldView): Check {
  return {
    promise: 10,
    onCall(call): string[] {
      const moved = podMovedBy(world, call);
      if (!moved) return [];
      const { pod, reason, isForced, setting } = moved;
      if (isForced || pod.metadata.annotations?.[SAFE_TO_EVICT] === 'true') return [];
      const isJob = pod.spec.restartPolicy === 'Never' || pod.spec.restartPolicy === 'OnFailure';
      if (isJob && pod.status?.phase === 'Running' && setting(ANNOTATION.waitForCompletion) !== 'false')
        return [`Pod ${keyOf(pod)} was evicted (${reason}) before it had run to completion`];
      return pod.metadata.ownerReferences?.length
        ? []
        : [`Pod ${keyOf(pod)} was evicted (${reason}), and has no controller to replace it`];
    },
  };
}
