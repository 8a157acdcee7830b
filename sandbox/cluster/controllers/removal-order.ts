import { groupBy } from '../../../shared/model/collections.ts';
import { conditionOf, isTrue } from '../../../shared/model/conditions.ts';
import { compareText } from '../../../shared/model/hash.ts';
import type { Pod } from '../../../shared/model/kube.ts';

const PHASES = ['Pending', 'Unknown', 'Running'];

/**
 * The order in which a ReplicaSet gives up pods: unbound, not running, not ready, cheap to delete, on a node with
 * many `relatives`, young. Ages count only by their order of magnitude, and the UID settles the rest.
 */
export function inRemovalOrder(pods: readonly Pod[], relatives: readonly Pod[], nowMs: number): Pod[] {
  const relativesByNode = groupBy(relatives, ({ spec }) => spec.nodeName);
  const magnitude = (time: string | undefined): number =>
    time ? Math.floor(Math.log2(Math.max(1, (nowMs - Date.parse(time)) * 1e6))) : -1;
  const ranked = pods.map((pod) => ({
    pod,
    ranks: [
      Number(Boolean(pod.spec.nodeName)),
      PHASES.indexOf(pod.status?.phase ?? 'Pending'),
      Number(isTrue(pod, 'Ready')),
      Number(pod.metadata.annotations?.['controller.kubernetes.io/pod-deletion-cost']) || 0,
      -(relativesByNode.get(pod.spec.nodeName)?.length ?? 0),
      isTrue(pod, 'Ready') ? magnitude(conditionOf(pod, 'Ready')?.lastTransitionTime) : 0,
      magnitude(pod.metadata.creationTimestamp),
    ],
  }));
  ranked.sort(
    (a, b) =>
      a.ranks.reduce((order, rank, index) => order || rank - (b.ranks[index] ?? 0), 0) ||
      compareText(a.pod.metadata.uid ?? '', b.pod.metadata.uid ?? ''),
  );
  return ranked.map(({ pod }) => pod);
}
