import { readHandoverStatus, reasonToObserve, whyKarpentersClaims } from '../../functions/adapters/handover.ts';
import { NODES, SERVICES, VOLUME_ATTACHMENTS } from '../../functions/adapters/kube/kinds.ts';
import { readWantedReplicas } from '../../functions/adapters/kube/owners.ts';
import { evictPod, podsOnNode } from '../../functions/adapters/kube/pods.ts';
import { leaving, leavingLoadBalancers } from '../../shared/handover/migration-marks.ts';
import { instanceIdOfNode } from '../../shared/handover/node-group.ts';
import { type NodeNames, protections, unreadyCounts, waveRound, workloadPodsOn } from '../../shared/handover/wave.ts';
import { connectionDrainMsOf, connectionsDrainedAtMs, nodeTrafficOf } from '../../shared/lifecycle/load-balancers.ts';
import { MINUTE_MS } from '../../shared/model/duration.ts';
import type { Node } from '../../shared/model/kube.ts';
import { isWorkloadPod, keyOf } from '../../shared/model/pods.ts';
import { workloadOf } from '../../shared/model/workloads.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { type CommandPorts, isPlannerAlive, ResumableError, readSnapshot, waitFor } from '../adopt/ports.ts';
import type { Migrator } from './group.ts';
import { pinSize, removeInstance } from './size.ts';

/** The wait can be short, because terminating the instance also detaches its volumes, though not cleanly. */
const DETACH_TIMEOUT_MS = 2 * MINUTE_MS;

export function namesOf(nodes: readonly Node[]): NodeNames {
  return new Set(nodes.map(({ metadata }) => metadata.name));
}

/** Says why the planner would launch no nodes for a wave's pods. */
export async function whyNoPlanner(ports: CommandPorts, { objects, nowMs }: Snapshot): Promise<string | undefined> {
  const standing = await readHandoverStatus(ports.kube, nowMs);
  const observing = reasonToObserve(standing) ?? whyKarpentersClaims(objects.nodeClaims);
  if (observing) return `Dovetail only observes, because ${observing.reason}`;
  if (standing.handover?.state === 'returning') return 'Dovetail is handing the cluster back to Karpenter';
  return (await isPlannerAlive(ports))
    ? undefined
    : 'Dovetail\'s planner has not reported for five minutes; deploy the stack, or run "dovetail doctor"';
}

/** Instances are removed last, once their pods have been evicted and the replacement pods are Ready. */
export async function moveWave(migrator: Migrator, groupName: string, nodes: readonly Node[]): Promise<void> {
  const before = await readSnapshot(migrator);
  await waitFor(migrator, () => drainRound(migrator, nodes));
  await awaitReplacementPods(migrator, before, namesOf(nodes));
  await awaitConnections(migrator, namesOf(nodes));
  await awaitVolumes(migrator, namesOf(nodes));
  for (const node of nodes) {
    const { name } = node.metadata;
    const newPod = (await podsOnNode(migrator.kube, name)).find(isWorkloadPod);
    if (newPod) throw new ResumableError(`Pod ${keyOf(newPod)} came to node ${name} after its drain`);
    await removeInstance(migrator, groupName, instanceIdOfNode(node));
    migrator.say(`Removed ${instanceIdOfNode(node)} (${name}) from the group`);
  }
  await pinSize(migrator, groupName);
}

async function drainRound(migrator: Migrator, nodes: readonly Node[]): Promise<string[]> {
  const { kube, clock } = migrator;
  const names = namesOf(nodes);
  for (const node of nodes) {
    const current = await kube.get(NODES, node.metadata);
    if (current && current.metadata.uid === node.metadata.uid)
      await kube.update(NODES, current, (each) => leaving(each, clock.now()));
  }
  const snapshot = await readSnapshot(migrator);
  const blocker = (await whyNoPlanner(migrator, snapshot)) ?? protections(snapshot, names)[0];
  if (blocker) throw new ResumableError(blocker);

  const wanted = await readWantedReplicas(kube, workloadPodsOn(snapshot, names));
  const { evict, waitingFor } = waveRound(snapshot, names, wanted);
  for (const pod of evict) {
    const refusal = await evictPod(kube, pod);
    waitingFor.push(refusal ? `the eviction of pod ${keyOf(pod)}: ${refusal}` : `pod ${keyOf(pod)} to stop`);
  }
  // A pool that cannot launch is the likeliest reason why no pod may be evicted.
  const failures = Object.entries(snapshot.ledger.poolBackoffs).map(
    ([pool, { cause }]) => `; NodePool ${pool}: ${cause}`,
  );
  return evict.length > 0 ? waitingFor : waitingFor.map((what) => what + failures.join(''));
}

/** The nodes are targets until their pods have moved, since they may be the only way to those pods. */
async function awaitConnections(migrator: Migrator, names: NodeNames): Promise<void> {
  const { kube, clock } = migrator;
  const drainMs = connectionDrainMsOf(undefined, nodeTrafficOf(await kube.list(SERVICES)));
  await waitFor(migrator, async () => {
    const waitingFor: string[] = [];
    for (const name of names) {
      const node = await kube.get(NODES, { name });
      const marked =
        node && (await kube.update(NODES, node, (each) => leavingLoadBalancers(each, clock.now() + drainMs)));
      if (marked && connectionsDrainedAtMs(marked) > clock.now())
        waitingFor.push(`the connections from load balancers to node ${name} to drain`);
    }
    return waitingFor;
  });
}

/** Two polls in a row must pass, because a StatefulSet creates a replacement pod only after the old pod has gone. */
async function awaitReplacementPods(migrator: Migrator, before: Snapshot, nodes: NodeNames): Promise<void> {
  const moved = new Set(workloadPodsOn(before, nodes).map(workloadOf));
  if (moved.size === 0) return;
  const unreadyBefore = unreadyCounts(before);
  let wasReady = false;
  await waitFor(migrator, async () => {
    const unready = [...unreadyCounts(await readSnapshot(migrator))]
      .filter(([workload, count]) => moved.has(workload) && count > (unreadyBefore.get(workload) ?? 0))
      .map(([workload]) => `the new pods of ${workload} to be Ready`);
    const awaited = unready.length > 0 || wasReady ? unready : ['the moved pods to stay Ready'];
    wasReady = unready.length === 0;
    return awaited;
  });
}

function awaitVolumes(migrator: Migrator, nodes: NodeNames): Promise<void> {
  const { kube, clock, timeoutMs } = migrator;
  const deadlineMs = clock.now() + Math.min(DETACH_TIMEOUT_MS, timeoutMs / 2);
  return waitFor(migrator, async () =>
    (clock.now() < deadlineMs ? await kube.list(VOLUME_ATTACHMENTS) : [])
      .filter(({ spec }) => nodes.has(spec.nodeName))
      .map(({ spec }) => `a volume to detach from node ${spec.nodeName}`),
  );
}
