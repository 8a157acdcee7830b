// Promise 6: a failed or partial read never means "empty". The mistake shows as an action that is right only if an
// object is absent, taken while the object exists.

import { CRDS, NODE_CLAIMS } from '../../functions/adapters/kube/kinds.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import { FINALIZER } from '../../shared/model/names.ts';
import { isDeleting, keyOf } from '../../shared/model/pods.ts';
import type { Call } from '../stack/calls.ts';
import type { Check, WorldView } from './check.ts';
import {
  instanceOfClaim,
  isClaimLeaving,
  isNotTerminated,
  machinesTerminatedBy,
  named,
  nodeOfClaim,
  voluntaryReason,
  workloadPodsOn,
} from './queries.ts';

export function failedReadsNotEmpty(world: WorldView): Check {
  return {
    promise: 6,
    onCall(call): string[] {
      if (call.operation === 'TerminateInstances') return checkTermination(world, call);
      if (call.operation !== 'delete nodeclaims' && call.operation !== 'patch nodeclaims') return [];
      const claim = named(world, NODE_CLAIMS, call.name);
      if (!claim) return [];
      return call.operation === 'delete nodeclaims'
        ? checkEmptyDeletion(world, claim)
        : checkFinalizerRemoval(world, claim, call);
    },
  };
}

function checkTermination(world: WorldView, call: Call): string[] {
  return machinesTerminatedBy(world, call).flatMap(({ id, claim }) => {
    if (!claim || isClaimLeaving(claim)) return [];
    return `Instance ${id} was terminated although its claim ${claim.metadata.name} was to stay`;
  });
}

function checkEmptyDeletion(world: WorldView, claim: NodeClaim): string[] {
  if (voluntaryReason(claim) !== 'Empty' || isDeleting(claim)) return [];
  const pods = workloadPodsOn(world, nodeOfClaim(world, claim));
  if (pods.length === 0) return [];
  return [`Claim ${claim.metadata.name} was deleted as Empty, but runs ${pods.map(keyOf).join(', ')}`];
}

function checkFinalizerRemoval(world: WorldView, claim: NodeClaim, call: Call): string[] {
  const finalizers = (call.input as { metadata?: { finalizers?: string[] | null } }).metadata?.finalizers;
  if (finalizers === undefined || finalizers?.includes(FINALIZER) || !isDeleting(claim)) return [];
  const instance = instanceOfClaim(world, claim);
  if (!instance || !isNotTerminated(instance) || wasDeletedWithCrd(world, claim)) return [];
  return [`Claim ${claim.metadata.name} lost its finalizer while its instance ${instance.id} was ${instance.state}`];
}

/** An instance is meant to outlive a claim that was deleted with its CRD. Promise 5 checks that it gets a new claim. */
function wasDeletedWithCrd(world: WorldView, { metadata: { creationTimestamp = '' } }: NodeClaim): boolean {
  return world
    .objects(CRDS)
    .filter(({ metadata }) => metadata.name.endsWith('.karpenter.sh'))
    .some((crd) => isDeleting(crd) || (crd.metadata.creationTimestamp ?? '') > creationTimestamp);
}
