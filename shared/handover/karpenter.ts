// What Karpenter writes on objects, and how it reads them.
import { conditionOf } from '../model/conditions.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import type { KubeObject } from '../model/kube.ts';
import type { Machine, Pool, Snapshot } from '../snapshot/types.ts';

/** Karpenter compares a claim's hash with its owner's, when both have one and of the same version. */
export const POOL_HASH = {
  hash: 'karpenter.sh/nodepool-hash',
  version: 'karpenter.sh/nodepool-hash-version',
  reason: 'NodePoolDrifted',
} as const;
export const CLASS_HASH = {
  hash: 'karpenter.k8s.aws/ec2nodeclass-hash',
  version: 'karpenter.k8s.aws/ec2nodeclass-hash-version',
  reason: 'NodeClassDrift',
} as const;

export type Hashing = typeof POOL_HASH | typeof CLASS_HASH;
export type ClaimedMachine = Machine & { claim: NodeClaim };

/** EKS Auto Mode keeps claims of its own in the same API. */
export function claimedMachines({ machines, objects }: Snapshot): ClaimedMachine[] {
  const stored = new Set(objects.nodeClaims);
  return machines.filter(
    (machine): machine is ClaimedMachine =>
      machine.claim?.spec.nodeClassRef.kind === 'EC2NodeClass' && stored.has(machine.claim),
  );
}

/** Karpenter's reason, if it has found that the claim was made from an older pool or class. */
export function staticDriftOf(claim: NodeClaim, pool: Pool): Hashing['reason'] | undefined {
  const drifted = conditionOf(claim, 'Drifted');
  const differs = ({ hash, version, reason }: Hashing, owner: KubeObject | undefined): boolean => {
    if (drifted?.status === 'True' && drifted.reason === reason) return true;
    const [mine = {}, theirs = {}] = [claim.metadata.annotations, owner?.metadata.annotations];
    const isComparable = mine[hash] && theirs[hash] && mine[version] && mine[version] === theirs[version];
    return Boolean(isComparable) && mine[hash] !== theirs[hash];
  };
  if (differs(POOL_HASH, pool.object)) return POOL_HASH.reason;
  return differs(CLASS_HASH, pool.nodeClass) ? CLASS_HASH.reason : undefined;
}
