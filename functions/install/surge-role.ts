// The right to change pods is a role of its own, which is granted only once an admission policy confines it.

import { maySurge } from '../../shared/guards/surge/move.ts';
import { SURGED, surgeUndoing } from '../../shared/guards/surge/record.ts';
import { ANNOTATION, LABEL, NAMESPACE } from '../../shared/model/names.ts';
import { type KubeClient, unlessStatus } from '../adapters/kube/client.ts';
import { type Kind, NAMESPACES, PODS } from '../adapters/kube/kinds.ts';
import type { Ports } from '../ports.ts';
import { buildSurgePolicy, isSurgePolicyInForce, SURGE_NAME } from './admission-policies.ts';
import { applyAll, deleteAll } from './apply.ts';
import { allow, grant, type RbacObject } from './rbac.ts';

const POLICY_WAIT_MS = 30_000;
/** Each API server loads new policies once a second, and a probe reaches only one of them. */
const RELOAD_MS = 1000;
const NO_POLICY = 'the cluster enforces no ValidatingAdmissionPolicy, which needs Kubernetes 1.30';

function buildSurgeRbac(): [Kind, RbacObject][] {
  return grant('ClusterRole', [allow(['patch'], PODS)], { name: SURGE_NAME });
}

export async function installSurge(kube: KubeClient, ports: Ports<never>): Promise<void> {
  const { policy, insistsOnSurge } = ports.settings;
  if (!maySurge(policy)) return revokeSurge(kube, policy.surgePods ? null : 'surgePods is false');
  if (!(await confine(kube, ports))) {
    const outcome = insistsOnSurge ? 'Nothing confines the right to patch pods' : 'No pod will surge';
    ports.logger.warn(`${outcome}, as ${NO_POLICY}`);
    if (!insistsOnSurge) return revokeSurge(kube, NO_POLICY);
  }
  await applyAll(kube, buildSurgeRbac());
  await noteMissingRight(kube, null);
}

/** Gives false when the cluster does not enforce the policy. */
async function confine(kube: KubeClient, { clock }: Ports<never>): Promise<boolean> {
  const applied = applyAll(kube, buildSurgePolicy()).then(() => true);
  if (!(await unlessStatus([404], applied))) return false;
  for (const deadlineMs = clock.now() + POLICY_WAIT_MS; clock.now() < deadlineMs; ) {
    const isInForce = await isSurgePolicyInForce(kube);
    await clock.sleep(RELOAD_MS);
    if (isInForce) return true;
  }
  return false;
}

/** Without the role nothing else could put a surged pod back. The policy outlasts the role that it confines. */
export async function revokeSurge(kube: KubeClient, cause: string | null = null): Promise<void> {
  await noteMissingRight(kube, cause);
  await deleteAll(kube, buildSurgeRbac());
  for (const pod of await kube.list(PODS, { labelSelector: `${LABEL.podTemplateHash}=${SURGED}` }))
    await kube.update(PODS, pod, (current) => surgeUndoing(current));
  await deleteAll(kube, buildSurgePolicy());
}

/** The planner and the command read namespaces, and so know not to count on a surge. */
async function noteMissingRight(kube: KubeClient, cause: string | null): Promise<void> {
  const namespace = await kube.get(NAMESPACES, { name: NAMESPACE });
  if (namespace && (namespace.metadata.annotations?.[ANNOTATION.noSurgeRight] ?? null) !== cause)
    await kube.patch(NAMESPACES, namespace.metadata, {
      metadata: { annotations: { [ANNOTATION.noSurgeRight]: cause } },
    });
}
