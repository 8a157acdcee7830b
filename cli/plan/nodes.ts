import { conditionOf } from '../../shared/model/conditions.ts';
import { HOUR_MS, timestamp } from '../../shared/model/duration.ts';
import { hashOf } from '../../shared/model/hash.ts';
import type { NodeClaim, NodePool } from '../../shared/model/karpenter.ts';
import type { Condition, Node } from '../../shared/model/kube.ts';
import { LABEL } from '../../shared/model/names.ts';
import { findNamed } from '../../shared/model/pods.ts';
import type { ClusterObjects } from '../../shared/snapshot/types.ts';
import { InputError } from '../errors.ts';
import { type Input, withUid } from './input.ts';

/** A node of unknown age is assumed to be past a usual consolidateAfter, and never expires. */
const ASSUMED_AGE_MS = 24 * HOUR_MS;
const KUBELET_DEFAULT_MAX_PODS = 110;

export function completeNodes(input: Input): Pick<ClusterObjects, 'nodes' | 'nodeClaims'> {
  const nodeClaims = input.all<NodeClaim>('NodeClaim').map((claim) => ({ ...claim }));
  const byProviderId = new Map(nodeClaims.map((claim) => [claim.status?.providerID, claim]));
  const byNodeName = new Map(nodeClaims.map((claim) => [claim.status?.nodeName, claim]));
  const nodes = input.all<Node>('Node').map((given) => {
    const givenId = given.spec?.providerID;
    const claim = (givenId ? byProviderId.get(givenId) : undefined) ?? byNodeName.get(given.metadata.name);
    const providerID = givenId || claim?.status?.providerID || `aws:///unknown/i-${hashOf(given.metadata.name)}`;
    const node = withNodeDefaults(given, providerID, input);
    if (claim) claim.status = { providerID, ...claim.status };
    if (claim || !node.metadata.labels?.[LABEL.nodePool]) return node;
    node.metadata.labels = { ...node.metadata.labels, [LABEL.registered]: 'true', [LABEL.initialized]: 'true' };
    nodeClaims.push(claimFor(node, given.metadata.creationTimestamp !== undefined, input));
    return node;
  });
  return { nodes, nodeClaims };
}

function withNodeDefaults(node: Node, providerID: string, input: Input): Node {
  const { name, labels, creationTimestamp = timestamp(input.nowMs - ASSUMED_AGE_MS) } = node.metadata;
  const { capacity, allocatable = capacity, conditions = [] } = node.status ?? {};
  if (!allocatable)
    throw new InputError(
      `Node "${name}" has no status.allocatable, so its size is unknown; add its cpu, memory and pods`,
    );
  const ready: Condition = { type: 'Ready', status: 'True', lastTransitionTime: creationTimestamp };
  return {
    ...node,
    metadata: { ...node.metadata, creationTimestamp, labels: { [LABEL.hostname]: name, ...labels } },
    spec: { ...node.spec, providerID },
    status: {
      capacity: capacity ?? allocatable,
      allocatable: { pods: KUBELET_DEFAULT_MAX_PODS, ...allocatable },
      conditions: conditionOf(node, 'Ready') ? conditions : [...conditions, ready],
    },
  };
}

/** The NodeClaim has no fingerprint, so a comparison of hashes never finds it drifted. */
function claimFor(node: Node, isAgeKnown: boolean, input: Input): NodeClaim {
  const { name, labels, creationTimestamp, deletionTimestamp } = node.metadata;
  const template = findNamed(input.all<NodePool>('NodePool'), labels?.[LABEL.nodePool])?.spec.template?.spec;
  const className = labels?.[LABEL.nodeClass] ?? template?.nodeClassRef?.name ?? 'default';
  return withUid({
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodeClaim',
    metadata: { name, labels, creationTimestamp, deletionTimestamp },
    spec: {
      ...template,
      nodeClassRef: { group: 'karpenter.k8s.aws', kind: 'EC2NodeClass', name: className },
      requirements: template?.requirements ?? [],
      expireAfter: isAgeKnown ? (template?.expireAfter ?? '720h') : 'Never',
    },
    status: {
      providerID: node.spec?.providerID,
      nodeName: name,
      capacity: node.status?.capacity,
      allocatable: node.status?.allocatable,
      conditions: ['Launched', 'Registered', 'Initialized', 'Ready'].map(
        (type): Condition => ({ type, status: 'True', lastTransitionTime: creationTimestamp }),
      ),
    },
  });
}
