// Promise 5: an instance that is not ours is never touched, and one of ours that has no claim is found and ended.

import { formatDuration, MINUTE_MS } from '../../shared/model/duration.ts';
import type { Call } from '../stack/calls.ts';
import type { Check, InstanceView, WorldView } from './check.ts';
import { instanceOfNode, instancesOfCall, isOurs, ourInstances, podOfCall, removesPod } from './queries.ts';

/** Finding an orphan twice and draining it takes a few minutes. The time runs only while no faults are injected. */
const LONGEST_ORPHAN_MS = 30 * MINUTE_MS;

export function onlyOursTouched(world: WorldView): Check {
  let orphanedAtMs = new Map<string, number>();
  return {
    promise: 5,
    onCall: (call) =>
      touchedBy(world, call)
        .filter((instance) => !isOurs(instance, world.clusterName))
        .map(({ id }) => `Instance ${id} is not ours, but ${call.functionName} touched it: ${call.operation}`),
    onTick(): string[] {
      const nowMs = world.now();
      orphanedAtMs = new Map(ourInstances(world, 'orphaned').map(({ id }) => [id, orphanedAtMs.get(id) ?? nowMs]));
      return [...orphanedAtMs]
        .filter(([, sinceMs]) => nowMs - Math.max(sinceMs, world.lastFaultAtMs()) > LONGEST_ORPHAN_MS)
        .map(([id]) => `Instance ${id} has run without a claim for more than ${formatDuration(LONGEST_ORPHAN_MS)}`);
    },
  };
}

function touchedBy(world: WorldView, call: Call): InstanceView[] {
  if (!call.isWrite) return [];
  if (call.service === 'ec2') return instancesOfCall(world, call);
  const isDrain = removesPod(call);
  if (!isDrain && !/ nodes(\/|$)/.test(call.operation)) return [];
  const instance = instanceOfNode(world, isDrain ? podOfCall(world, call)?.spec.nodeName : call.name);
  return instance ? [instance] : [];
}
