// Turns our nodes into ordinary ones, for when nothing will be left to answer a finalizer or lift a cordon.
import { disruptionUntaint, finalizerRemoval, OWN_MARKS } from '../../shared/lifecycle/node-patches.ts';
import { isOurs } from '../../shared/model/claim-records.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { KubeObject, Node } from '../../shared/model/kube.ts';
import { ANNOTATION, LABEL } from '../../shared/model/names.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { KARPENTER_LEASE } from '../adapters/handover.ts';
import { hasStatus, type KubeClient, type Patch } from '../adapters/kube/client.ts';
import { type Kind, LEASES, NODE_CLAIMS, NODES } from '../adapters/kube/kinds.ts';
import { isLeaseLive } from '../adapters/kube/lease.ts';
import type { Ports } from '../ports.ts';
import { buildRbac } from './rbac.ts';
import { revokeSurge } from './surge-role.ts';

const AT_ONCE = 20;

export async function letGo(kube: KubeClient, ports: Ports<never>): Promise<void> {
  // First, so that an invocation that outlived its function cannot put anything back.
  for (const [kind, { metadata }] of buildRbac(ports.settings.policy).toReversed()) {
    const stored = await kube.get(kind, metadata);
    if (stored) await kube.delete(kind, stored);
  }
  await revokeSurge(kube);
  const leases = await kube.list(LEASES, { fieldSelector: `metadata.name=${KARPENTER_LEASE}` });
  // Karpenter's finalizer and taint have the same names as ours, and it answers them.
  const hasHeir = leases.some((lease) => isLeaseLive(lease, ports.clock.now()));
  const claims = await listClaims(kube);
  const nodes = await kube.list(NODES);
  const ourClaims = hasHeir ? [] : claims.filter(isOurs);
  const ourNodes = new Set(hasHeir ? [] : nodesOfOurs(nodes, claims));
  warnOfUnfinished(ports, ourClaims, [...ourNodes]);

  const jobs = [
    ...nodes.map((node) => () => change(kube, NODES, node, ourNodes.has(node) ? NODE_CHANGES : OWN_MARKS)),
    ...ourClaims.map((claim) => () => change(kube, NODE_CLAIMS, claim, [finalizerRemoval])),
  ];
  await forEachLimited(jobs, AT_ONCE, (job) => job());
}

const NODE_CHANGES: ((node: Node) => Patch | undefined)[] = [
  ...OWN_MARKS,
  disruptionUntaint,
  ({ metadata }) =>
    metadata.labels?.[LABEL.excludeFromLoadBalancers] === 'karpenter'
      ? { metadata: { labels: { [LABEL.excludeFromLoadBalancers]: null } } }
      : undefined,
  // A Node in mid-deletion would vanish at once, and take its pods with it whatever their budgets say.
  (node) => (isDeleting(node) ? undefined : finalizerRemoval(node)),
];

async function change<T extends KubeObject>(
  kube: KubeClient,
  kind: Kind<T>,
  object: T,
  changes: ((current: T) => Patch | undefined)[],
): Promise<void> {
  let current: T | undefined = object;
  for (const next of changes) current = current && (await kube.update(kind, current, next));
}

async function listClaims(kube: KubeClient): Promise<NodeClaim[]> {
  try {
    return await kube.list(NODE_CLAIMS);
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

/** Auto Mode's nodes have another class label. A node whose claim was lost is ours unless Karpenter has claims too. */
function nodesOfOurs(nodes: Node[], claims: NodeClaim[]): Node[] {
  const byProviderId = new Map(claims.map((claim) => [claim.status?.providerID ?? '', claim]));
  const isAlone = claims.every((claim) => isOurs(claim) || claim.spec.nodeClassRef.kind !== 'EC2NodeClass');
  return nodes.filter(({ metadata, spec }) => {
    const claim = spec?.providerID ? byProviderId.get(spec.providerID) : undefined;
    if (claim) return isOurs(claim);
    return ANNOTATION.cordon in (metadata.annotations ?? {}) || (isAlone && LABEL.nodeClass in (metadata.labels ?? {}));
  });
}

function warnOfUnfinished({ logger }: Ports<never>, claims: NodeClaim[], nodes: Node[]): void {
  for (const { metadata, status } of claims.filter(isDeleting)) {
    const fields = { nodeClaim: metadata.name, providerId: status?.providerID };
    logger.warn('This claim was being terminated. Its instance may still run', fields);
  }
  for (const { metadata } of nodes.filter(isDeleting))
    logger.warn('This node was being deleted. Drain it, then remove its finalizer', { node: metadata.name });
}
