// Whether a group's pods can move, and which of a wave's may go now.
import { doNotDisruptReason, optOutOf, unsafeToEvictReason } from '../guards/do-not-disrupt.ts';
import { surgeOf } from '../guards/surge/progress.ts';
import { groupBy } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { ANNOTATION, TAINT } from '../model/names.ts';
import { isDeleting, isReady, isWorkloadPod, keyOf, needsReplacement } from '../model/pods.ts';
import { tolerates } from '../model/selectors.ts';
import { isReplicated, workloadOf } from '../model/workloads.ts';
import { packPods } from '../packing/pack.ts';
import { demandOf } from '../snapshot/build.ts';
import { withDisruptedTaint } from '../snapshot/machines.ts';
import { pauseOf } from '../snapshot/pause.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';

export type NodeNames = ReadonlySet<string>;

export function workloadPodsOn({ machines }: Snapshot, nodes: NodeNames): Pod[] {
  return machines.flatMap(({ name, pods }) => (nodes.has(name) ? pods.filter(isWorkloadPod) : []));
}

/** What a person has asked to be left alone, and what a drain would never be rid of. */
export function protections(snapshot: Snapshot, nodes: NodeNames): string[] {
  const { machines, nowMs, objects } = snapshot;
  const ofNodes = machines.map(({ name, node }) => {
    const optOut = node && nodes.has(name) ? optOutOf(node, node.metadata.creationTimestamp, nowMs) : undefined;
    return optOut && `node ${name} has ${optOut}`;
  });
  const ofPods = workloadPodsOn(snapshot, nodes).map(
    (pod) =>
      doNotDisruptReason(pod, nowMs) ?? unsafeToEvictReason(pod) ?? returningReason(pod) ?? surgeReason(pod, snapshot),
  );
  return [pauseOf(objects, undefined), ...ofNodes, ...ofPods].filter((reason) => reason !== undefined);
}

/** The scheduler prefers the emptiest node, so each successor would come back to be evicted in its turn. */
function returningReason(pod: Pod): string | undefined {
  const isUnstoppable = [TAINT.cordon, TAINT.disrupted].every((key) =>
    tolerates(pod.spec.tolerations, { key, effect: 'NoSchedule' }),
  );
  return needsReplacement(pod) && isUnstoppable
    ? `pod ${keyOf(pod)} tolerates a cordon, so its successor could land on the drained node; narrow its tolerations, or move it with a nodeSelector`
    : undefined;
}

function surgeReason(pod: Pod, snapshot: Snapshot): string | undefined {
  return (
    surgeOf(pod, snapshot) &&
    `pod ${keyOf(pod)} has ${ANNOTATION.surge} and no other replica, and a migration does not surge; scale it to two meanwhile, or annotate the pod ${ANNOTATION.surge}=false to let it go down`
  );
}

/** The pods of these nodes for which no other node has room, and no pool can buy any. */
export function homeless(snapshot: Snapshot, nodes: NodeNames): string[] {
  const machines = snapshot.machines.map(
    (machine): Machine =>
      nodes.has(machine.name) ? { ...machine, phase: 'leaving', taints: withDisruptedTaint(machine.taints) } : machine,
  );
  const demand = demandOf(snapshot.objects.pods, machines);
  return packPods({ ...snapshot, machines, demand }, { effort: 0.1 })
    .unschedulable.filter(({ pod }) => nodes.has(pod.spec.nodeName ?? ''))
    .map(
      ({ pod, reasons }) =>
        `pod ${keyOf(pod)} would have nowhere to go: ${reasons.join('; ') || 'there is no NodePool'}`,
    );
}

export interface WaveRound {
  evict: Pod[];
  /** Empty with `evict` when the nodes are drained. */
  waitingFor: string[];
}

/** Nothing goes until every pod of the wave has room on a Ready node. A PDB has its own say afterwards. */
export function waveRound(snapshot: Snapshot, nodes: NodeNames): WaveRound {
  const pods = workloadPodsOn(snapshot, nodes);
  const roomless = withoutReadyRoom(snapshot, pods);
  if (roomless.length > 0)
    return { evict: [], waitingFor: roomless.map((pod) => `a Ready node for pod ${keyOf(pod)}`) };

  const round: WaveRound = { evict: [], waitingFor: pods.filter(isDeleting).map((pod) => `pod ${keyOf(pod)} to stop`) };
  const workloads = groupBy(snapshot.objects.pods.filter(isWorkloadPod), workloadOf);
  for (const [workload, here] of groupBy(pods, workloadOf)) {
    const replicas = workloads.get(workload) ?? [];
    let spare = isReplicated(replicas) ? replicas.filter(isReady).length - 1 : Infinity;
    for (const pod of here.filter((each) => !isDeleting(each))) {
      if (!isReady(pod) || spare-- > 0) round.evict.push(pod);
      else round.waitingFor.push(`another replica of ${workload} to be Ready`);
    }
  }
  return round;
}

function withoutReadyRoom(snapshot: Snapshot, pods: readonly Pod[]): Pod[] {
  const closedMachines = new Set(
    snapshot.machines.filter(({ phase }) => phase !== 'ready' && phase !== 'cordoned').map(({ name }) => name),
  );
  const { placements } = packPods(snapshot, { noLaunches: true, closedMachines, effort: 0.1 });
  const placed = new Set(placements.filter(({ machine }) => !closedMachines.has(machine)).map(({ pod }) => keyOf(pod)));
  return pods.filter((pod) => needsReplacement(pod) && !placed.has(keyOf(pod)));
}

/** By workload, how many of its pods are not Ready. */
export function unreadyCounts({ objects }: Snapshot): Map<string, number> {
  const unready = objects.pods.filter((pod) => isWorkloadPod(pod) && !isDeleting(pod) && !isReady(pod));
  return new Map([...groupBy(unready, workloadOf)].map(([workload, pods]) => [workload, pods.length]));
}
