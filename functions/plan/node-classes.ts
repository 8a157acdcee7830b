// An EC2NodeClass outlives its nodes, which are sized, judged for drift and replaced by it.

import { finalizerAddition, finalizerRemoval } from '../../shared/lifecycle/node-patches.ts';
import { bounded } from '../../shared/lifecycle/summaries.ts';
import { usesClass } from '../../shared/model/claim-records.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import { CLASS_FINALIZER } from '../../shared/model/names.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { readHandoverStatus, reasonToObserve } from '../adapters/handover.ts';
import { hasStatus, isDeadWebhook } from '../adapters/kube/client.ts';
import { recordEvent, warning } from '../adapters/kube/events.ts';
import { CRDS, NODE_CLASSES } from '../adapters/kube/kinds.ts';
import { errorMessage } from '../adapters/retry.ts';
import type { PlanContext } from './context.ts';

export async function protectClasses(context: PlanContext, snapshot: Snapshot): Promise<void> {
  for (const nodeClass of snapshot.objects.nodeClasses) await change(context, nodeClass, finalizerAddition);
  await releaseClasses(context, snapshot);
}

/** An observer adds no finalizer, but removes one that Karpenter is not there to remove. */
export async function releaseClassesUnlessKarpenters(context: PlanContext, snapshot: Snapshot): Promise<void> {
  if (!snapshot.objects.nodeClasses.some(isHeld)) return;
  if (!reasonToObserve(await readHandoverStatus(context.kube, snapshot.nowMs))) await releaseClasses(context, snapshot);
}

async function releaseClasses(context: PlanContext, { objects, machines, nowMs }: Snapshot): Promise<void> {
  for (const nodeClass of objects.nodeClasses.filter(isHeld)) {
    const users = machines.flatMap(({ claim }) => (claim && usesClass(claim, nodeClass) ? claim.metadata.name : []));
    // A CRD cannot be installed again until its objects have gone.
    if (users.length === 0 || isDeleting(await context.kube.get(CRDS, { name: 'ec2nodeclasses.karpenter.k8s.aws' }))) {
      await change(context, nodeClass, finalizerRemoval);
      continue;
    }
    const message =
      `It launches no more nodes, and is deleted once these NodeClaims have gone: ${bounded(users).join(', ')}. ` +
      'Point their NodePools at another class, or delete them';
    await recordEvent(context.kube, nowMs, NODE_CLASSES, nodeClass, warning('WaitingOnNodeClaimTermination', message));
  }
}

function isHeld(nodeClass: EC2NodeClass): boolean {
  return isDeleting(nodeClass) && finalizerRemoval(nodeClass, CLASS_FINALIZER) !== undefined;
}

/** A class that the API server refuses to change must not fail every pass. */
async function change(
  { kube, ports }: PlanContext,
  nodeClass: EC2NodeClass,
  patch: typeof finalizerAddition,
): Promise<void> {
  try {
    await kube.update(NODE_CLASSES, nodeClass, (current) => patch(current, CLASS_FINALIZER));
  } catch (error) {
    if (!hasStatus(error, 400, 403, 422) && !isDeadWebhook(error)) throw error;
    const message = `Could not update the finalizer ${CLASS_FINALIZER}: ${errorMessage(error)}`;
    await recordEvent(kube, ports.clock.now(), NODE_CLASSES, nodeClass, warning('FinalizerNotUpdated', message));
  }
}
