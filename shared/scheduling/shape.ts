import type { Cache } from '../model/cache.ts';
import { groupBy } from '../model/collections.ts';
import { hashOf } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import { podInfoOf } from './pod-info.ts';

/**
 * A stable hash of what decides a pod's scheduling: pods of one shape can take the room planned for each other.
 * Replicas with PVCs of their own differ, since each volume may lie in another zone.
 */
export function shapeOf(pod: Pod, cache: Cache): string {
  return cache.get(shapeOf, pod, () => {
    const volumes = (pod.spec.volumes ?? []).flatMap((volume) => {
      if (volume.ephemeral) return [`class ${volume.ephemeral.volumeClaimTemplate?.spec.storageClassName ?? ''}`];
      return volume.persistentVolumeClaim?.claimName ?? volume.awsElasticBlockStore?.volumeID ?? [];
    });
    return volumes.length > 0 ? hashOf([podInfoOf(pod, cache).id, volumes]) : podInfoOf(pod, cache).id;
  });
}

export function groupByShape(pods: readonly Pod[], cache: Cache): Map<string, Pod[]> {
  return groupBy(pods, (pod) => shapeOf(pod, cache));
}
