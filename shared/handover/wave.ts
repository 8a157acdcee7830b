// Whether a group's pods can move, and which of a wave's may go now.

import { doNotDisruptBlocker, nodeOptOuts, unsafeToEvictBlocker } from '../guards/do-not-disrupt.ts';
import type { WantedReplicas } from '../guards/pace.ts';
import { paceCheck } from '../guards/pace.ts';
import { asksToSurge, surgeOf } from '../guards/surge/progress.ts';
import { isSurged } from '../guards/surge/record.ts';
import { describeBlocker } from '../messages/blockers.ts';
import { groupBy } from '../model/collections.ts';
import type { NodePool } from '../model/karpenter.ts';
import type { Pod } from '../model/kube.ts';
import { ANNOTATION, TAINT } from '../model/names.ts';
import { isDeleting, isReady, isWorkloadPod, keyOf, needsReplacement } from '../model/pods.ts';
import { tolerates } from '../model/selectors.ts';
import { workloadOf } from '../model/workloads.ts';
import { QUICK, simulate } from '../simulation/simulate.ts';
import { claimNameOf } from '../snapshot/machines.ts';
import { pauseOf } from '../snapshot/pause.ts';
import type { Snapshot } from '../snapshot/types.ts';

export type NodeNames = ReadonlySet<string>;

export function workloadPodsOn({ machines }: Snapshot, nodes: NodeNames): Pod[] {
  return machines.flatMap(({ name, pods }) => (nodes.has(name) ? pods.filter(isWorkloadPod) : []));
}

/** What a person has asked to be left alone, and the pods that a drain would never finish evicting. */
export function protections(snapshot: Snapshot, nodes: NodeNames): string[] {
  const { machines, nowMs, objects } = snapshot;
  const ofNodes = machines.flatMap(({ name, node }) =>
    (nodes.has(name) ? nodeOptOuts({ node }, nowMs) : []).map((blocker) => `${name}: ${describeBlocker(blocker)}`),
  );
  const ofPods = workloadPodsOn(snapshot, nodes).flatMap((pod) => {
    const blocker = doNotDisruptBlocker(pod, nowMs) ?? unsafeToEvictBlocker(pod);
    return blocker ? describeBlocker(blocker) : (cordonToleratedReason(pod) ?? surgeReason(pod, snapshot) ?? []);
  });
  const pause = pauseOf(objects, undefined);
  return [...(pause ? [describeBlocker(pause)] : []), ...ofNodes, ...ofPods];
}

/** The scheduler prefers the emptiest node, so each replacement would come back to be evicted in its turn. */
function cordonToleratedReason(pod: Pod): string | undefined {
  const toleratesCordon = [TAINT.cordon, TAINT.leaving].every((key) =>
    tolerates(pod.spec.tolerations, { key, effect: 'NoSchedule' }),
  );
  return needsReplacement(pod) && toleratesCordon
    ? `pod ${keyOf(pod)} tolerates a cordon, so its replacement could land on the drained node; narrow its tolerations, or move it with a nodeSelector`
    : undefined;
}

function surgeReason(pod: Pod, snapshot: Snapshot): string | undefined {
  return (
    (asksToSurge(pod) || isSurged(pod) ? surgeOf(pod, snapshot) : undefined) &&
    `pod ${keyOf(pod)} has ${ANNOTATION.surge} and no other replica, and a migration does not surge; scale it to two meanwhile, or annotate the pod ${ANNOTATION.surge}=false to let it go down`
  );
}

/** The pods of these nodes for which no other node has room and no pool can launch any, with `extraPool` if it is given. */
export function podsWithoutRoom(snapshot: Snapshot, nodes: NodeNames, extraPool?: NodePool): string[] {
  const objects = extraPool && { nodePools: [...snapshot.objects.nodePools, extraPool] };
  const leaving = snapshot.machines.filter(({ name }) => nodes.has(name)).map(claimNameOf);
  return simulate(snapshot, { objects, leaving }, QUICK)
    .packing.unschedulable.filter(({ pod }) => nodes.has(pod.spec.nodeName ?? ''))
    .map(({ pod, refusals }) => describeBlocker({ kind: 'no-room', pod: keyOf(pod), refusals }));
}

export interface WaveRound {
  evict: Pod[];
  /** This and `evict` are both empty when the nodes are drained. */
  waitingFor: string[];
}

/** Nothing goes until every pod of the wave has room on a Ready node. A PDB may still refuse an eviction. */
export function waveRound(snapshot: Snapshot, nodes: NodeNames, wanted: WantedReplicas): WaveRound {
  const pods = workloadPodsOn(snapshot, nodes);
  const waiting = withoutReadyRoom(snapshot, pods);
  if (waiting.length > 0) return { evict: [], waitingFor: waiting.map((pod) => `a Ready node for pod ${keyOf(pod)}`) };

  const round: WaveRound = { evict: [], waitingFor: pods.filter(isDeleting).map((pod) => `pod ${keyOf(pod)} to stop`) };
  const pace = paceCheck(snapshot, { wanted });
  for (const pod of pods.filter((each) => !isDeleting(each))) {
    const blocker = pace(pod);
    if (blocker) round.waitingFor.push(`replacement pods, as ${describeBlocker(blocker)}`);
    else round.evict.push(pod);
  }
  return round;
}

function withoutReadyRoom(snapshot: Snapshot, pods: readonly Pod[]): Pod[] {
  const closedMachines = new Set(
    snapshot.machines.filter(({ phase }) => phase !== 'ready' && phase !== 'cordoned').map(({ name }) => name),
  );
  const { placements } = simulate(snapshot, {}, { noLaunches: true, closedMachines }).packing;
  const placed = new Set(placements.filter(({ machine }) => !closedMachines.has(machine)).map(({ pod }) => keyOf(pod)));
  return pods.filter((pod) => needsReplacement(pod) && !placed.has(keyOf(pod)));
}

/** By workload, how many of its pods are not Ready. */
export function unreadyCounts({ objects }: Snapshot): Map<string, number> {
  const unready = objects.pods.filter((pod) => isWorkloadPod(pod) && !isDeleting(pod) && !isReady(pod));
  return new Map([...groupBy(unready, workloadOf)].map(([workload, pods]) => [workload, pods.length]));
}
