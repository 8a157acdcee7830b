import { PODS, type Ref } from '../../../functions/adapters/kube/kinds.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import { statusWith } from '../kinds/pod.ts';
import { conflict, invalid } from '../storage/errors.ts';
import { checkPreconditions, type Registry } from './registry.ts';

export interface Binding extends KubeObject {
  target?: { kind?: string; name?: string };
}

/** Like the real API server, this does not check that the node exists or has room. */
export function bind(registry: Registry, ref: Ref, { metadata, target }: Binding): void {
  if (!target?.name || (target.kind && target.kind !== 'Node'))
    throw invalid({ ...PODS, kind: 'Binding' }, ref.name, ['target: must name a Node']);
  const pod = registry.require(PODS, ref);
  checkPreconditions(PODS, pod, metadata);
  if (pod.metadata.deletionTimestamp)
    throw conflict(PODS, ref.name, `pod ${ref.name} is being deleted, cannot be assigned to a host`);
  if (pod.spec.nodeName)
    throw conflict(PODS, ref.name, `pod ${ref.name} is already assigned to node "${pod.spec.nodeName}"`);
  if (pod.spec.schedulingGates?.length)
    throw conflict(PODS, ref.name, `pod ${ref.name} has non-empty .spec.schedulingGates`);
  const annotations = metadata.annotations
    ? { ...pod.metadata.annotations, ...metadata.annotations }
    : pod.metadata.annotations;
  const bound = { ...pod, metadata: { ...pod.metadata, annotations }, spec: { ...pod.spec, nodeName: target.name } };
  const status = statusWith(pod, { type: 'PodScheduled', status: 'True' }, registry.store.clock.now());
  registry.store.put(registry.resourceOf(PODS), { ...bound, status });
}
