import type { CapacityBuffer } from '../../../shared/model/karpenter.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import { namespaceOf } from '../../../shared/model/pods.ts';
import { MOST_BUFFERS, oldestFirst } from '../../../shared/provisioning/buffers/limits.ts';
import type { ClusterObjects } from '../../../shared/snapshot/types.ts';
import { isObjectName } from '../../../shared/validation/capacity-buffer.ts';
import { forEachLimited } from '../concurrency.ts';
import type { KubeClient } from './client.ts';
import { CAPACITY_BUFFERS, type Kind, POD_TEMPLATES, type Ref, SCALABLES } from './kinds.ts';

type Buffers = Pick<ClusterObjects, 'capacityBuffers' | 'podTemplates' | 'scalables'>;

/** For each kind. */
const CONCURRENT_READS = 16;

export async function readBuffers(kube: KubeClient): Promise<Buffers> {
  const capacityBuffers = await kube.listIfInstalled(CAPACITY_BUFFERS);
  return { capacityBuffers, ...(await readNamedBy(kube, capacityBuffers)) };
}

/** Only those templates and workloads that the buffers name. */
export async function readNamedBy(
  kube: KubeClient,
  capacityBuffers: Buffers['capacityBuffers'],
): Promise<Omit<Buffers, 'capacityBuffers'>> {
  const kept = oldestFirst(capacityBuffers).slice(0, MOST_BUFFERS);
  const named = async <T extends KubeObject>(
    kind: Kind<T>,
    nameIn: (spec: CapacityBuffer['spec']) => string | undefined,
  ): Promise<T[]> => {
    const wanted = new Map<string, { ref: Ref; found?: T }>();
    for (const buffer of kept) {
      const [name, namespace] = [nameIn(buffer.spec ?? {}), namespaceOf(buffer)];
      if (isObjectName(name)) wanted.set(`${namespace}/${name}`, { ref: { name, namespace } });
    }
    await forEachLimited([...wanted.values()], CONCURRENT_READS, async (each) => {
      each.found = await kube.get(kind, each.ref);
    });
    return [...wanted.values()].flatMap(({ found }) => found ?? []);
  };
  const [podTemplates, ...scalables] = await Promise.all([
    named(POD_TEMPLATES, ({ podTemplateRef }) => podTemplateRef?.name),
    ...SCALABLES.map((kind) =>
      named(kind, ({ scalableRef }) => (scalableRef?.kind === kind.kind ? scalableRef.name : undefined)),
    ),
  ]);
  return { podTemplates, scalables: scalables.flat() };
}
