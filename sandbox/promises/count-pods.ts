// Promise 2: every pod that holds resources on a node is counted. A miscount shows as a binding that does not fit, or
// as an instance that is ended under pods that were never drained.

import { NODES } from '../../functions/adapters/kube/kinds.ts';
import { isInterrupted } from '../../shared/model/claim-records.ts';
import type { Taint } from '../../shared/model/kube.ts';
import { TAINT } from '../../shared/model/names.ts';
import { keyOf } from '../../shared/model/pods.ts';
import { whyNot } from '../scheduler/filters.ts';
import { toleratesTaint } from '../scheduler/matching.ts';
import type { Call } from '../stack/calls.ts';
import type { Check, WorldView } from './check.ts';
import {
  isOutOfTime,
  machinesTerminatedBy,
  named,
  podOfCall,
  schedulerView,
  withoutOurCordon,
  workloadPodsOn,
} from './queries.ts';

const LEAVING: Taint = { key: TAINT.leaving, effect: 'NoSchedule' };

export function everyPodCounted(world: WorldView): Check {
  return {
    promise: 2,
    onCall: (call) =>
      call.operation === 'create pods/binding' ? checkBinding(world, call) : checkTermination(world, call),
  };
}

function checkBinding(world: WorldView, call: Call): string[] {
  const { target } = call.input as { target: { name: string } };
  const pod = podOfCall(world, call);
  if (!pod) return [];
  const node = named(world, NODES, target.name);
  const reason = node ? whyNot(pod, withoutOurCordon(node), schedulerView(world)) : 'there is no such node';
  return reason ? [`Pod ${keyOf(pod)} was bound to ${target.name}, where it does not belong: ${reason}`] : [];
}

function checkTermination(world: WorldView, call: Call): string[] {
  return machinesTerminatedBy(world, call).flatMap(({ id, node, claim }) => {
    if (isInterrupted(claim)) return [];
    // A drain skips pods that tolerate its taint, since they would come straight back.
    const left = workloadPodsOn(world, node)
      .filter((pod) => !toleratesTaint(pod, LEAVING))
      .filter((pod) => !claim || !isOutOfTime(world, claim, pod));
    return left.length > 0 ? `Instance ${id} was terminated under ${left.map(keyOf).join(', ')}` : [];
  });
}
