import { INSTALLED_BY_US } from '../../shared/model/crds.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import { NAMESPACE } from '../../shared/model/names.ts';
import type { Policy } from '../../shared/model/policy.ts';
import { KARPENTER_LEASE } from '../adapters/handover.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import {
  CAPACITY_BUFFERS,
  CONFIG_MAPS,
  CRDS,
  CSI_NODES,
  DAEMON_SETS,
  DISRUPTION_BUDGETS,
  EVENTS,
  type Kind,
  kind,
  LEASES,
  LIMIT_RANGES,
  NAMESPACES,
  NODE_CLAIMS,
  NODE_CLASSES,
  NODE_OVERLAYS,
  NODE_POOLS,
  NODES,
  POD_TEMPLATES,
  PODS,
  SCALABLES,
  STORAGE_CLASSES,
  VOLUME_ATTACHMENTS,
  VOLUME_CLAIMS,
  VOLUMES,
} from '../adapters/kube/kinds.ts';
import { RUNTIME_GROUP } from '../contracts/settings.ts';

interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

export interface RbacObject extends KubeObject {
  rules?: PolicyRule[];
  roleRef?: { apiGroup: string; kind: string; name: string };
  subjects?: { apiGroup: string; kind: string; name: string }[];
}

const GROUP = 'rbac.authorization.k8s.io';
const NAME = 'dovetail-runtime';
const READ = ['get', 'list', 'watch'];
const OUR_KINDS = [NODE_CLAIMS, NODE_POOLS, NODE_CLASSES, NODE_OVERLAYS, CAPACITY_BUFFERS];

const READ_EVERYWHERE: Kind[] = [
  ...OUR_KINDS,
  NODES,
  PODS,
  EVENTS,
  NAMESPACES,
  LIMIT_RANGES,
  VOLUME_CLAIMS,
  VOLUMES,
  DAEMON_SETS,
  DISRUPTION_BUDGETS,
  STORAGE_CLASSES,
  CSI_NODES,
  VOLUME_ATTACHMENTS,
  CRDS,
];

export async function deleteRbac(kube: KubeClient, objects: [Kind, RbacObject][]): Promise<void> {
  for (const [kind, { metadata }] of objects.toReversed()) {
    const stored = await kube.get(kind, metadata);
    if (stored) await kube.delete(kind, stored);
  }
}

/** The roles and bindings of every function but the installer. */
export function buildRbac(policy: Policy): [Kind, RbacObject][] {
  const clusterRules = [
    ...READ_EVERYWHERE.map((readable) => allow(READ, readable)),
    // What a CapacityBuffer takes the shape of its pods from.
    ...[POD_TEMPLATES, ...SCALABLES].map((template) => allow(['get'], template)),
    ...OUR_KINDS.map((ours) => allow(['patch'], ours, 'status')),
    allow(['create', 'patch', 'delete'], NODE_CLAIMS),
    allow(['patch', 'delete'], NODES),
    allow(['delete'], PODS),
    allow(['create'], PODS, 'eviction'),
    ...(policy.seatPods ? [allow(['create'], PODS, 'binding')] : []),
    allow(['create', 'patch'], EVENTS),
    // In whichever namespace it is, to see whether Karpenter runs.
    { ...allow(['list'], LEASES), resourceNames: [KARPENTER_LEASE] },
  ];
  const namespaceRules = [CONFIG_MAPS, LEASES].map((state) => allow([...READ, 'create', 'patch'], state));
  return [...grant('ClusterRole', clusterRules), ...grant('Role', namespaceRules, { namespace: NAMESPACE })];
}

export function allow(verbs: string[], on: Kind, subresource?: string): PolicyRule {
  const group = on.apiVersion.replace(/\/?v1\w*$/, '');
  return { apiGroups: [group], resources: [subresource ? `${on.plural}/${subresource}` : on.plural], verbs };
}

export function grant(
  role: 'ClusterRole' | 'Role',
  rules: PolicyRule[],
  { name = NAME, namespace }: { name?: string; namespace?: string } = {},
): [Kind, RbacObject][] {
  const metadata = { name, ...(namespace && { namespace }), labels: { ...INSTALLED_BY_US } };
  const roleRef = { apiGroup: GROUP, kind: role, name };
  const subjects = [{ apiGroup: GROUP, kind: 'Group', name: RUNTIME_GROUP }];
  return [
    [rbacKind(role), { metadata, rules }],
    [rbacKind(`${role}Binding`), { metadata, roleRef, subjects }],
  ];
}

function rbacKind(name: string): Kind {
  return kind(`${GROUP}/v1`, name, `${name.toLowerCase()}s`);
}
