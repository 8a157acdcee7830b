import { maySurge } from '../../shared/guards/surge/move.ts';
import { isOurCrd, OPTIONAL_CRDS } from '../../shared/handover/crds.ts';
import { conditionOf, isTrue } from '../../shared/model/conditions.ts';
import { buildCrds, type Crd, INSTALLED_BY_US } from '../../shared/model/crds.ts';
import type { Condition, KubeObject } from '../../shared/model/kube.ts';
import { NAMESPACE } from '../../shared/model/names.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import { type KubeClient, unlessStatus } from '../adapters/kube/client.ts';
import { CRDS, type Kind, NAMESPACES, pathOf } from '../adapters/kube/kinds.ts';
import type { Ports } from '../ports.ts';
import { buildRbac } from './rbac.ts';
import { buildSurgeRbac, revokeSurge } from './surge-role.ts';

type StoredCrd = Crd & { status?: { conditions?: Condition[] } };

const WRITE_ATTEMPTS = 5;
const ESTABLISH_WAIT_MS = 60_000;
const POLL_MS = 250;

/** Safe to run any number of times. */
export async function installInCluster(kube: KubeClient, ports: Ports<never>): Promise<void> {
  await apply(kube, NAMESPACES, { metadata: { name: NAMESPACE, labels: { ...INSTALLED_BY_US } } }, () => false);
  const crds = buildCrds();
  for (const crd of crds) {
    const isWritten = await apply(kube, CRDS, crd, isOurCrd);
    if (!isWritten) ports.logger.info("Left someone else's CRD as it is", { crd: crd.metadata.name });
  }
  const { policy } = ports.settings;
  const rbac = [...buildRbac(policy), ...(maySurge(policy) ? buildSurgeRbac() : [])];
  for (const [kind, object] of rbac) await apply(kube, kind, object, () => true);
  if (!maySurge(policy)) await revokeSurge(kube);
  for (const crd of crds) await awaitServed(kube, ports, crd);
}

/** Creates the object, or replaces it where `mayReplace` agrees. Gives false when it left an existing one alone. */
async function apply(
  kube: KubeClient,
  kind: Kind,
  wanted: KubeObject,
  mayReplace: (current: KubeObject) => boolean,
): Promise<boolean> {
  const title = `${kind.kind} "${wanted.metadata.name}"`;
  for (let attempt = 0; attempt < WRITE_ATTEMPTS; attempt++) {
    const current = await kube.get(kind, wanted.metadata);
    if (isDeleting(current)) throw new Error(`${title} is being deleted; deploy again once it is gone`);
    if (current && !mayReplace(current)) return false;
    if (current ? await replace(kube, kind, current, wanted) : await kube.create(kind, wanted)) return true;
  }
  throw new Error(`${title} keeps changing; stop whatever else manages it, and deploy again`);
}

/** Keeps the metadata that others added. Gives false when the object changed since it was read. */
async function replace(kube: KubeClient, kind: Kind, current: KubeObject, wanted: KubeObject): Promise<boolean> {
  const metadata = { ...current.metadata, labels: { ...current.metadata.labels, ...wanted.metadata.labels } };
  const body = { ...current, ...wanted, metadata };
  return (
    (await unlessStatus([404, 409], kube.call({ method: 'PUT', path: pathOf(kind, metadata), body }))) !== undefined
  );
}

async function awaitServed(kube: KubeClient, { clock, logger }: Ports<never>, wanted: Crd): Promise<void> {
  const { name } = wanted.metadata;
  const version = wanted.spec.versions[0]?.name;
  const deadlineMs = clock.now() + ESTABLISH_WAIT_MS;
  for (;;) {
    const crd = await kube.call<StoredCrd>({ method: 'GET', path: pathOf(CRDS, { name }) });
    const isServed = crd.spec.versions.some((each) => each.name === version && each.served);
    // Cluster Autoscaler, for one, has its own CapacityBuffer CRD. Nodes can be launched without that kind.
    if (!isServed && OPTIONAL_CRDS.has(name))
      return logger.warn(`Someone else's CRD does not serve ${version}, so its objects are ignored`, { crd: name });
    if (!isServed)
      throw new Error(
        `CRD "${name}" belongs to someone else and does not serve v1; upgrade it to Karpenter 1.0 or later`,
      );
    if (isTrue(crd, 'Established')) return;
    const names = conditionOf(crd, 'NamesAccepted');
    if (names?.status === 'False') throw new Error(`CRD "${name}" clashes with another: ${names.message}`);
    if (clock.now() >= deadlineMs) throw new Error(`CRD "${name}" was not Established within a minute; deploy again`);
    await clock.sleep(POLL_MS);
  }
}
