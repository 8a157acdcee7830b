import type { KubeObject } from '../../../shared/model/kube.ts';
import { namespaceOf } from '../../../shared/model/pods.ts';
import { MOST_BUFFERS, oldestFirst } from '../../../shared/provisioning/buffers/limits.ts';
import type { ClusterObjects } from '../../../shared/snapshot/types.ts';
import { isObjectName } from '../../../shared/validation/capacity-buffer.ts';
import { forEachLimited } from '../concurrency.ts';
import { hasStatus, type KubeClient } from './client.ts';
import { CAPACITY_BUFFERS, type Kind, POD_TEMPLATES, pathOf, type Ref, SCALABLES } from './kinds.ts';

type Buffers = Pick<ClusterObjects, 'capacityBuffers' | 'podTemplates' | 'scalables'>;

/** For each kind. */
const CONCURRENT_READS = 16;

/** For a kind that an older Karpenter's CRDs lack. Without its CRD, no object of it can exist. */
export async function listIfInstalled<T extends KubeObject>(kube: KubeClient, kind: Kind<T>): Promise<T[]> {
  try {
    return await kube.list(kind);
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

export async function readBuffers(kube: KubeClient): Promise<Buffers> {
  const capacityBuffers = await listIfInstalled(kube, CAPACITY_BUFFERS);
  return { capacityBuffers, ...(await readNamedBy(kube, capacityBuffers)) };
}

/** Only those templates and workloads that the buffers name. */
export async function readNamedBy(
  kube: KubeClient,
  capacityBuffers: Buffers['capacityBuffers'],
): Promise<Omit<Buffers, 'capacityBuffers'>> {
  const kept = oldestFirst(capacityBuffers).slice(0, MOST_BUFFERS);
  const named = <T extends KubeObject>(
    kind: Kind<T>,
    nameIn: (spec: Buffers['capacityBuffers'][number]['spec']) => string | undefined,
  ): Promise<T[]> =>
    getAll(
      kube,
      kind,
      kept.flatMap((buffer) => {
        const name = nameIn(buffer.spec ?? {});
        return isObjectName(name) ? [{ name, namespace: namespaceOf(buffer) }] : [];
      }),
    );
  const [podTemplates, ...scalables] = await Promise.all([
    named(POD_TEMPLATES, ({ podTemplateRef }) => podTemplateRef?.name),
    ...SCALABLES.map((kind) =>
      named(kind, ({ scalableRef }) => (scalableRef?.kind === kind.kind ? scalableRef.name : undefined)),
    ),
  ]);
  return { podTemplates, scalables: scalables.flat() };
}

async function getAll<T extends KubeObject>(kube: KubeClient, kind: Kind<T>, refs: readonly Ref[]): Promise<T[]> {
  const distinct = new Map(refs.map((ref) => [pathOf(kind, ref), ref]));
  const found = new Map<Ref, T | undefined>();
  const wanted = [...distinct.values()];
  await forEachLimited(wanted, CONCURRENT_READS, async (ref) => found.set(ref, await kube.get(kind, ref)));
  return wanted.flatMap((ref) => found.get(ref) ?? []);
}
