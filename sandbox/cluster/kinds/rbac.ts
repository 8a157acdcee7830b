import { kind } from '../../../functions/adapters/kube/kinds.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';

export interface Rule {
  apiGroups?: string[];
  resources?: string[];
  resourceNames?: string[];
  verbs?: string[];
}

interface Role extends KubeObject {
  rules?: Rule[];
}

export interface RoleBinding extends KubeObject {
  roleRef?: { kind: string; name: string };
  subjects?: { kind: string; name: string; namespace?: string }[];
}

const RBAC = 'rbac.authorization.k8s.io/v1';
export const ROLES = kind<Role>(RBAC, 'Role', 'roles');
export const CLUSTER_ROLES = kind<Role>(RBAC, 'ClusterRole', 'clusterroles');
export const ROLE_BINDINGS = kind<RoleBinding>(RBAC, 'RoleBinding', 'rolebindings');
export const CLUSTER_ROLE_BINDINGS = kind<RoleBinding>(RBAC, 'ClusterRoleBinding', 'clusterrolebindings');
