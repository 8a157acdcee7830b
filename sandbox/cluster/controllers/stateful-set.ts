import { PODS, VOLUME_CLAIMS } from '../../../functions/adapters/kube/kinds.ts';
import type { Pod, Volume } from '../../../shared/model/kube.ts';
import { isDeleting, isFinished, isReady } from '../../../shared/model/pods.ts';
import { STATEFUL_SETS, type StatefulSet } from '../kinds/types.ts';
import type { Manager } from './manager.ts';
import { podFor, REVISION_LABEL, reconcileWorkload, revisionOf } from './owned.ts';

const INDEX_LABEL = 'apps.kubernetes.io/pod-index';

export function runStatefulSets(manager: Manager): void {
  reconcileWorkload(manager, STATEFUL_SETS, PODS, (set) => {
    const pods = manager.indexes.controlledBy(set, PODS).sort((a, b) => ordinalOf(b) - ordinalOf(a));
    if (grow(set, pods) && shrink(set, pods)) replaceOutdated(set, pods);
    manager.setStatus(STATEFUL_SETS, set, {
      observedGeneration: set.metadata.generation,
      replicas: pods.length,
      readyReplicas: pods.filter(isReady).length || undefined,
      availableReplicas: pods.filter(isReady).length,
      updatedReplicas: pods.filter((pod) => isCurrent(set, pod)).length || undefined,
    });
  });

  /** Like `shrink`, gives whether the next step may go ahead. */
  function grow(set: StatefulSet, pods: Pod[]): boolean {
    const byOrdinal = new Map(pods.map((pod) => [ordinalOf(pod), pod]));
    for (let ordinal = 0; ordinal < set.spec.replicas; ordinal++) {
      const pod = byOrdinal.get(ordinal);
      if (!pod) createPod(set, ordinal);
      else if (isFinished(pod) && !isDeleting(pod)) manager.delete(PODS, pod);
      if (isOrdered(set) && !(pod && isReady(pod))) return false;
    }
    return true;
  }

  function shrink(set: StatefulSet, pods: Pod[]): boolean {
    const surplus = pods.filter((pod) => ordinalOf(pod) >= set.spec.replicas);
    // In order, an unready pod is removed only when no pod below it is unready too.
    const unready = surplus.filter((pod) => !isReady(pod));
    if (isOrdered(set) && unready.length > 1 && unready[0] === surplus[0]) return false;
    for (const pod of isOrdered(set) ? surplus.slice(0, 1) : surplus) if (!isDeleting(pod)) manager.delete(PODS, pod);
    return surplus.length === 0;
  }

  function replaceOutdated(set: StatefulSet, pods: Pod[]): void {
    const { type, rollingUpdate } = set.spec.updateStrategy ?? {};
    if (type === 'OnDelete' || pods.length < set.spec.replicas) return;
    const next = pods.find((pod) => !isCurrent(set, pod) || !isReady(pod));
    if (next && !isCurrent(set, next) && !isDeleting(next) && ordinalOf(next) >= (rollingUpdate?.partition ?? 0))
      manager.delete(PODS, next);
  }

  function createPod(set: StatefulSet, ordinal: number): void {
    const name = `${set.metadata.name}-${ordinal}`;
    const { metadata, spec } = podFor(STATEFUL_SETS, set, {
      [REVISION_LABEL]: revisionLabel(set),
      [INDEX_LABEL]: String(ordinal),
      'statefulset.kubernetes.io/pod-name': name,
    });
    const claimed = createClaims(set, name);
    const volumes = [
      ...claimed,
      ...(spec.volumes ?? []).filter((own) => !claimed.some((each) => each.name === own.name)),
    ];
    manager.create(PODS, { metadata: { ...metadata, name }, spec: { ...spec, volumes } });
  }

  /** Claims outlive their pod, which is what ties its replacement to a zone. */
  function createClaims(set: StatefulSet, podName: string): Volume[] {
    return (set.spec.volumeClaimTemplates ?? []).map((template) => {
      const ref = { name: `${template.metadata.name}-${podName}`, namespace: set.metadata.namespace };
      const metadata = { ...template.metadata, ...ref, labels: set.spec.selector?.matchLabels };
      if (!manager.store.get(VOLUME_CLAIMS, ref)) manager.create(VOLUME_CLAIMS, { metadata, spec: template.spec });
      return { name: template.metadata.name, persistentVolumeClaim: { claimName: ref.name } };
    });
  }
}

function ordinalOf({ metadata: { name } }: Pod): number {
  return Number(name.slice(name.lastIndexOf('-') + 1));
}

function isOrdered(set: StatefulSet): boolean {
  return set.spec.podManagementPolicy !== 'Parallel';
}

function revisionLabel(set: StatefulSet): string {
  return `${set.metadata.name}-${revisionOf(set)}`;
}

function isCurrent(set: StatefulSet, pod: Pod): boolean {
  return pod.metadata.labels?.[REVISION_LABEL] === revisionLabel(set);
}
