// Deleting a CRD deletes all of its objects, and a pool's claims follow their pool. Nobody means that to end the fleet.

import { finalizerRemoval } from '../../shared/lifecycle/node-patches.ts';
import { logFieldsOf } from '../../shared/lifecycle/summaries.ts';
import { isOurs } from '../../shared/model/claim-records.ts';
import { conditionOf } from '../../shared/model/conditions.ts';
import { millisOf } from '../../shared/model/duration.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import { ANNOTATION } from '../../shared/model/names.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { CRDS, NODE_CLAIMS } from '../adapters/kube/kinds.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

/** Read once a pass, and after the objects, so that a deletion which caused what they show is seen. */
function crdsOf(context: PlanContext): Promise<(KubeObject | undefined)[]> {
  const names = ['nodeclaims.karpenter.sh', 'nodepools.karpenter.sh'];
  context.crds ??= Promise.all(names.map((name) => context.kube.get(CRDS, { name })));
  return context.crds;
}

function wasRemovedSince(crd: KubeObject | undefined, sinceMs: number): boolean {
  return !crd || isDeleting(crd) || millisOf(crd.metadata.creationTimestamp) > sinceMs;
}

/** Removes such claims' finalizers, and gives whether there were any. Their nodes must not be planned for as leaving. */
export async function finalizeClaimsLostWithCrd(context: PlanContext, snapshot: Snapshot): Promise<boolean> {
  const deleted = snapshot.objects.nodeClaims.filter(
    (claim) => isOurs(claim) && isDeleting(claim) && finalizerRemoval(claim),
  );
  let wasAny = false;
  await forEachLimited(deleted, CONCURRENT_WRITES, async (claim) => {
    if (!(await wasDeletedWithCrd(context, snapshot, claim))) return;
    wasAny = true;
    await context.kube.update(NODE_CLAIMS, claim, finalizerRemoval);
    context.ports.logger.warn(
      'A CRD was deleted; the instance keeps running, and gets a new claim',
      logFieldsOf(claim),
    );
  });
  return wasAny;
}

async function wasDeletedWithCrd(context: PlanContext, snapshot: Snapshot, claim: NodeClaim): Promise<boolean> {
  const { annotations, ownerReferences, creationTimestamp = '' } = claim.metadata;
  if (annotations?.[ANNOTATION.terminationReason] !== undefined || conditionOf(claim, 'Drained')) return false;
  const [claims, pools] = await crdsOf(context);
  const owner = ownerReferences?.find(({ kind }) => kind === 'NodePool');
  const isOwnerGone =
    owner !== undefined &&
    !snapshot.objects.nodePools.some((pool) => pool.metadata.uid === owner.uid && !isDeleting(pool));
  return isDeleting(claims) || (isOwnerGone && wasRemovedSince(pools, Date.parse(creationTimestamp)));
}

/** Whether an instance launched then may have lost its claim with a CRD. */
export async function predatesCrds(context: PlanContext, launchedAtMs: number): Promise<boolean> {
  return (await crdsOf(context)).some((crd) => wasRemovedSince(crd, launchedAtMs));
}
