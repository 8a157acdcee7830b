import type { Order } from '../model/claim-records.ts';
import { groupBy } from '../model/collections.ts';
import type { Requirement } from '../model/kube.ts';
import type { PlannedClaim } from '../model/move.ts';
import { ANNOTATION, FINALIZER, LABEL } from '../model/names.ts';
import type { NodeClaim } from '../model/node-claim.ts';
import { keyOf } from '../model/pods.ts';
import { formatResources } from '../model/resources.ts';
import type { PlannedLaunch } from '../packing/types.ts';
import { shapeOf } from '../scheduling/shape.ts';
import { fingerprintOf } from '../snapshot/fingerprint.ts';
import type { Pool } from '../snapshot/types.ts';

/** A claim stands in for its node's hostname label until the node exists, and a label value has 63 characters. */
const LONGEST_PREFIX = 54;
const SUFFIX_LENGTH = 8;
/** No vowels, so that no words arise. */
const ALPHABET = 'bcdfghjklmnpqrstvwxz2456789';

export function randomName(prefix: string, random: () => number): string {
  const suffix = Array.from({ length: SUFFIX_LENGTH }, () => ALPHABET[Math.floor(random() * ALPHABET.length)]).join('');
  return `${prefix.slice(0, LONGEST_PREFIX).replace(/[.-]+$/, '')}-${suffix}`;
}

export function plannedClaimOf({ poolName, offerings, fallback, labels, requests, pods }: PlannedLaunch): PlannedClaim {
  const seats = [...groupBy(pods, shapeOf)].map(([shape, alike]) => ({ shape, pods: alike.map(keyOf) }));
  return { poolName, offerings, fallback, labels, requests, seats };
}

export function newClaim(name: string, pool: Pool, purchase: PlannedClaim, move?: string): NodeClaim {
  const { offerings, fallback, seats } = purchase;
  const order: Order = { version: 1, offerings, fallback, seats, headroom: purchase.headroom, move };
  const { metadata, spec } = pool.object.spec.template;
  const { uid } = pool.object.metadata;
  return {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodeClaim',
    metadata: {
      name,
      labels: { ...purchase.labels, ...pool.labels },
      annotations: {
        ...metadata?.annotations,
        [ANNOTATION.order]: JSON.stringify(order),
        [ANNOTATION.fingerprint]: JSON.stringify(fingerprintOf(pool)),
      },
      finalizers: [FINALIZER],
      ownerReferences: uid
        ? [{ apiVersion: 'karpenter.sh/v1', kind: 'NodePool', name: pool.name, uid, blockOwnerDeletion: true }]
        : [],
    },
    spec: {
      ...spec,
      requirements: narrowedRequirements(spec.requirements ?? [], purchase),
      resources: { requests: formatResources(purchase.requests) },
    },
  };
}

/** The pool's requirements, narrowed to what was ordered, so that Karpenter too could launch the claim. */
function narrowedRequirements(requirements: readonly Requirement[], purchase: PlannedClaim): Requirement[] {
  const ordered = [...purchase.offerings, ...purchase.fallback];
  const narrowed = (['instanceType', 'zone', 'capacityType'] as const).map(
    (field): Requirement => ({
      key: LABEL[field],
      operator: 'In',
      values: [...new Set(ordered.map((offering) => offering[field]))],
    }),
  );
  const rest = requirements.filter(({ key }) => !narrowed.some((requirement) => requirement.key === key));
  return [...rest, ...narrowed].map((requirement) => ({ ...requirement, values: requirement.values ?? [] }));
}
