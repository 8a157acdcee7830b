import { podsHashOf } from '../../../shared/guards/consolidate-after.ts';
import { bindingDeadlineMs } from '../../../shared/lifecycle/binding/deadline.ts';
import { initializationObstacle, type Obstacle } from '../../../shared/lifecycle/initialization.ts';
import { clearPoolBackoff } from '../../../shared/lifecycle/ledger-changes.ts';
import { cordonRenewal, uncordon } from '../../../shared/lifecycle/node-patches.ts';
import { bounded, claimSummary } from '../../../shared/lifecycle/summaries.ts';
import { cordonOf, launchRecordOf, orderOf } from '../../../shared/model/claim-records.ts';
import { isTrue } from '../../../shared/model/conditions.ts';
import { SECOND_MS, timestamp } from '../../../shared/model/duration.ts';
import type { NodeClaim } from '../../../shared/model/karpenter.ts';
import type { Condition, KubeObject, Node } from '../../../shared/model/kube.ts';
import { ANNOTATION, LABEL } from '../../../shared/model/names.ts';
import { isWorkloadPod, keyOf } from '../../../shared/model/pods.ts';
import { bindPlannedPods, isBindingSince } from '../../adapters/binder.ts';
import { annotateClaim, nodeOfClaim, setClaimStatus } from '../../adapters/kube/claims.ts';
import type { ListPage } from '../../adapters/kube/client.ts';
import { normal } from '../../adapters/kube/events.ts';
import { NODES, PODS, pathOf } from '../../adapters/kube/kinds.ts';
import { updateLedger } from '../../adapters/kube/ledger.ts';
import { podsOnNode } from '../../adapters/kube/pods.ts';
import { askPlannerToBind } from '../../adapters/queues.ts';
import { announce, done, pollSeconds, type Step, type StepContext, type Verdict, wait } from '../step.ts';
import { BOOT_POLL_SECONDS, failLaunch, launchStep, sinceStageMs } from './launch-step.ts';

const POLL_SECONDS = 2;
/** Every held node's workflow offers to seat, and each round reads the whole cluster. */
const BETWEEN_ROUNDS_MS = SECOND_MS;
/** Beyond this, a task that has no copy of the cluster would hold the seater's lease for seconds, just to read it. */
const MOST_PODS_TO_READ = 20_000;

export const seatPods: Step = launchStep(async (context, claim) => {
  const node = await nodeOfClaim(context.kube, claim);
  if (!node)
    return failLaunch(context, claim, 'Initialized', {
      reason: 'NodeNotFound',
      message: 'the node was removed before it was in service',
    });

  const obstacle = isTrue(claim, 'Initialized') ? undefined : await initialize(context, claim, node);
  const elapsedMs = sinceStageMs(context, claim, 'Registered');
  const isJustInitialized = !obstacle && !isTrue(claim, 'Initialized');
  const isOverdue = !isJustInitialized && context.ports.clock.now() > bindingDeadlineMs(claim);
  // That round may still bind pods here, and the scheduler would fill the same room.
  if (isOverdue && cordonOf(node) && (await isBindingSince(context, bindingDeadlineMs(claim))))
    return wait(BOOT_POLL_SECONDS, 'Holding the node for its pods');
  if (obstacle && isOverdue) return giveUp(context, claim, node, obstacle);

  const seconds = pollSeconds(elapsedMs, isTrue(node, 'Ready') ? POLL_SECONDS : BOOT_POLL_SECONDS);
  if (cordonOf(node) && !isOverdue && context.ports.settings.policy.seatPods) {
    await context.kube.update(NODES, node, (current) => cordonRenewal(current, context.ports.clock.now()));
    const released = isTrue(node, 'Ready') ? await offerToSeat(context) : [];
    // Whoever is seating serves this node too, and a hundred workflows that kept looking would crowd it out of the API server.
    if (!released?.includes(node.metadata.name))
      return wait(
        released ? seconds : Math.max(seconds, BOOT_POLL_SECONDS),
        obstacle?.message ?? 'Holding the node for its pods',
      );
  }
  await context.kube.update(NODES, node, uncordon);
  return obstacle ? wait(seconds, obstacle.message) : putInService(context, claim, node);
});

/** Gives the names of the nodes that it released, or undefined when the seating is left to another. */
async function offerToSeat(context: StepContext): Promise<string[] | undefined> {
  const path = `${pathOf(PODS, {})}?limit=1`;
  const { metadata } = await context.kube.call<ListPage<KubeObject>>({ method: 'GET', path });
  if ((metadata.remainingItemCount ?? 0) < MOST_PODS_TO_READ) return bindPlannedPods(context, BETWEEN_ROUNDS_MS);
  await askPlannerToBind(context.ports);
  return undefined;
}

async function initialize(context: StepContext, claim: NodeClaim, node: Node): Promise<Obstacle | undefined> {
  const { kube, ports } = context;
  const obstacle = initializationObstacle(claim, node);
  const conditions = ['Initialized', 'Ready'].map(
    (type): Condition => ({ type, status: obstacle ? 'Unknown' : 'True', ...obstacle }),
  );
  if (obstacle) {
    await setClaimStatus(kube, claim, ports.clock.now(), conditions);
    return obstacle;
  }
  await kube.update(NODES, node, () => ({ metadata: { labels: { [LABEL.initialized]: 'true' } } }));
  await updateLedger(kube, (ledger) => clearPoolBackoff(ledger, claim.metadata.labels?.[LABEL.nodePool] ?? ''));
  await setClaimStatus(kube, claim, ports.clock.now(), conditions, {
    capacity: node.status?.capacity,
    allocatable: node.status?.allocatable,
  });
  return undefined;
}

/** A node that already runs pods stays, flawed as it is. */
async function giveUp(context: StepContext, claim: NodeClaim, node: Node, obstacle: Obstacle): Promise<Verdict> {
  const pods = await podsOnNode(context.kube, node.metadata.name);
  if (!pods.some(isWorkloadPod)) return failLaunch(context, claim, 'Initialized', obstacle);
  await announce(context, claim, { type: 'Warning', ...obstacle });
  await context.kube.update(NODES, node, uncordon);
  return putInService(context, claim, node);
}

async function putInService(context: StepContext, claim: NodeClaim, node: Node): Promise<Verdict> {
  const pods = (await podsOnNode(context.kube, node.metadata.name)).filter(isWorkloadPod);
  const message = `Node ${node.metadata.name} is in service with ${pods.length} ${pods.length === 1 ? 'pod' : 'pods'}`;
  await announce(context, claim, normal('Ready', message));
  await annotateClaim(context.kube, claim, {
    [ANNOTATION.releasedAt]: timestamp(context.ports.clock.now()),
    [ANNOTATION.podsSeen]: podsHashOf(pods),
    [ANNOTATION.order]: JSON.stringify({ ...orderOf(claim), seats: [] }),
  });
  const waits = pods.map(
    ({ metadata }) => (context.ports.clock.now() - Date.parse(metadata.creationTimestamp ?? '')) / SECOND_MS,
  );
  if (waits.length > 0 && !launchRecordOf(claim).nodeName)
    context.ports.metrics({ PodStartupSeconds: Math.max(...waits) });
  return done(message, { ...claimSummary(claim), pods: bounded(pods.map(keyOf)) });
}
