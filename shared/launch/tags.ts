import type { EC2NodeClass, NodeClaim } from '../model/karpenter.ts';
import { LABEL, TAG } from '../model/names.ts';
import { LaunchRefusal } from './refusal.ts';

export type Tags = Record<string, string>;

const MOST_TAGS = 50;

/** The same for every claim of a pool, so that a launch template can carry them. */
export function poolTags(clusterName: string, claim: NodeClaim, nodeClass: EC2NodeClass): Tags {
  const pool = claim.metadata.labels?.[LABEL.nodePool];
  if (!pool)
    throw new Error(`NodeClaim "${claim.metadata.name}" has lost its ${LABEL.nodePool} label; delete the claim`);
  // Ours come last: IAM and the sweep tell our instances by them.
  return {
    ...nodeClass.spec.tags,
    [TAG.cluster(clusterName)]: 'owned',
    [TAG.eksCluster]: clusterName,
    [TAG.nodePool]: pool,
    [TAG.nodeClass]: nodeClass.metadata.name,
  };
}

/** For the fleet, the instance and its volumes. The class may choose another Name. */
export function claimTags(clusterName: string, claim: NodeClaim, nodeClass: EC2NodeClass): Tags {
  const { name, uid } = claim.metadata;
  if (!uid) throw new Error(`NodeClaim "${name}" has no UID, so its instance could not be found again`);
  const tags = { Name: name, ...poolTags(clusterName, claim, nodeClass), [TAG.nodeClaim]: name, [TAG.claimUid]: uid };
  const excess = Object.keys(tags).length - MOST_TAGS;
  if (excess <= 0) return tags;
  throw new LaunchRefusal(
    `with Dovetail's own, its tags exceed EC2's limit of ${MOST_TAGS}; remove ${excess} from tags`,
  );
}
