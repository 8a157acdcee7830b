// A DaemonSet's pod can run on one node only. When it has no room there, only another node in that one's place helps.
import { currentLabelName, WELL_KNOWN_LABELS } from '../catalog/labels.ts';
import { remember } from '../model/cache.ts';
import { groupBy, pickEntries } from '../model/collections.ts';
import { conditionOf } from '../model/conditions.ts';
import { MINUTE_MS } from '../model/duration.ts';
import type { DaemonSet, Pod } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { isDaemonPod, isDeleting, isWorkloadPod, keyOf } from '../model/pods.ts';
import { fitsDaemonSets } from '../model/pool-settings.ts';
import { sumResources } from '../model/resources.ts';
import { type Daemon, daemonKeyOf, daemonsOf } from '../scheduling/daemons.ts';
import { shortResource, subtract } from '../scheduling/existing-node.ts';
import { LIFECYCLE_LABELS, nodeInfoOf } from '../scheduling/node-info.ts';
import { unmetClause, untoleratedTaint } from '../scheduling/node-rules.ts';
import { clashingPort, hostPortsOf } from '../scheduling/ports.ts';
import { requestsOf } from '../scheduling/requests.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { ClusterObjects, Machine, Snapshot } from '../snapshot/types.ts';
import { createdAtMs } from './moved-workloads.ts';

/** Time for the pod to preempt others, or for room to come free. */
const PATIENCE_MS = 2 * MINUTE_MS;
/** A node's first DaemonSet pods are made within this time of its joining. */
const JOINING_MS = 5 * MINUTE_MS;

const daemonSetsByKey = new WeakMap<ClusterObjects, Map<string, DaemonSet>>();
const pendingByNode = new WeakMap<ClusterObjects, Map<string | undefined, Pod[]>>();

/** Why the node should be replaced, if its pool asks for that. */
export function daemonMisfitOf(snapshot: Snapshot, { machine, pool }: Candidate): string | undefined {
  if (!fitsDaemonSets(pool.object)) return undefined;
  const { objects } = snapshot;
  const byKey = remember(daemonSetsByKey, objects, () => new Map(objects.daemonSets.map((set) => [keyOf(set), set])));
  for (const daemon of daemonsOf(objects)) {
    const daemonSet = byKey.get(daemon.key);
    if (!daemonSet || !isLeftOut(snapshot, machine, daemon, daemonSet)) continue;
    const lack = lackOf(machine, daemon);
    if (lack && isForeseen(machine, daemon)) return `it lacks the ${lack} for DaemonSet ${daemon.key}`;
  }
  return undefined;
}

function isLeftOut(snapshot: Snapshot, machine: Machine, daemon: Daemon, { metadata }: DaemonSet): boolean {
  // One that is only being previewed has no pods for the scheduler to judge.
  if (!metadata.creationTimestamp)
    return (
      !machine.pods.some((pod) => daemonKeyOf(pod) === daemon.key) &&
      !untoleratedTaint(machine.taints, daemon.tolerations)
    );
  const pod = refusedPodsOf(snapshot.objects)
    .get(machine.name)
    ?.find((each) => daemonKeyOf(each) === daemon.key);
  if (!pod || snapshot.nowMs - createdAtMs(pod) < PATIENCE_MS) return false;
  // A node that was bought with this pod in mind, and has no room all the same, would be followed by another like it.
  return (
    createdAtMs({ metadata }) > createdAtMs(machine.claim) || createdAtMs(pod) > createdAtMs(machine.node) + JOINING_MS
  );
}

/** A replacement is sized by the labels that it is bought with. One that something adds later would find it as full. */
function isForeseen(machine: Machine, daemon: Daemon): boolean {
  const given = { ...LIFECYCLE_LABELS, ...machine.claim?.metadata.labels };
  const isGiven = (key: string): boolean =>
    key !== LABEL.hostname && (key in given || WELL_KNOWN_LABELS.has(currentLabelName(key)));
  const host = nodeInfoOf(machine);
  const asBought = { ...host, labels: pickEntries(host.labels, (_, key) => isGiven(key)) };
  return [host, asBought].every((each) => !unmetClause(daemon.node, each, false));
}

function lackOf({ pods, allocatable }: Machine, daemon: Daemon): string | undefined {
  const staying = pods.filter((pod) => !isDeleting(pod));
  const held = staying.filter(isWorkloadPod).flatMap(({ spec }) => hostPortsOf(spec));
  const port = clashingPort(daemon.ports, held);
  const free = subtract(allocatable, sumResources(staying.map(requestsOf)));
  return shortResource(daemon.requests, free) ?? (port && `host port ${port.port}`);
}

/** By the node that their controller has pinned them to. */
function refusedPodsOf(objects: ClusterObjects): Map<string | undefined, Pod[]> {
  return remember(pendingByNode, objects, () => {
    const refused = objects.pods.filter(
      (pod) =>
        !pod.spec.nodeName &&
        isDaemonPod(pod) &&
        !isDeleting(pod) &&
        !pod.status?.nominatedNodeName &&
        conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable',
    );
    return groupBy(refused, pinnedNodeOf);
  });
}

function pinnedNodeOf({ spec }: Pod): string | undefined {
  const [term] = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  return term?.matchFields?.find(({ key }) => key === 'metadata.name')?.values?.[0];
}
