// kube-scheduler lets pods that share a ReadWriteOnce EBS volume go to different nodes, but only one node can attach it.

import { append } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { isDeleting, isFinished, keyOf, namespaceOf } from '../model/pods.ts';
import { pvcSelectorOf } from '../scheduling/pod-selector.ts';
import type { PodTerm } from '../scheduling/rules.ts';
import { storageOf } from '../scheduling/volumes.ts';
import type { SchedulingInputs } from '../snapshot/types.ts';

interface Sharing {
  /** The names of the pod's PVCs that another pod mounts too. */
  pvcs: string[];
  /** An affinity by hostname to the pods that those PVCs tie it to, directly or through other pods' PVCs. */
  term: PodTerm;
}

export function sharingOf(pod: Pod, cluster: SchedulingInputs): Sharing | undefined {
  const storage = storageOf(cluster);
  if (storage.neededBy(pod).singleNode.length === 0) return undefined;
  const namespace = namespaceOf(pod);
  const usersOf = (name: string): Pod[] => usersByPvc(cluster).get(`${namespace}/${name}`) ?? [];
  const sharedBy = (user: Pod): string[] =>
    storage.mountedBy(user).singleNode.filter((name) => usersOf(name).some((other) => keyOf(other) !== keyOf(user)));
  const pvcs = sharedBy(pod).sort();
  if (pvcs.length === 0) return undefined;
  const linked = new Set(pvcs);
  for (const name of linked) for (const other of usersOf(name).flatMap(sharedBy)) linked.add(other);
  const selector = pvcSelectorOf(namespace, [...linked].sort());
  return { pvcs, term: { id: `${LABEL.hostname} ${selector.id}`, key: LABEL.hostname, selector } };
}

/** A pod that is terminating is about to release its volumes, so it does not count. */
function usersByPvc(cluster: SchedulingInputs): Map<string, Pod[]> {
  return cluster.cache.get(usersByPvc, cluster.objects, () => {
    const storage = storageOf(cluster);
    const users = new Map<string, Pod[]>();
    for (const pod of cluster.objects.pods) {
      if (!pod.spec.volumes?.length || isFinished(pod) || isDeleting(pod)) continue;
      for (const name of storage.mountedBy(pod).singleNode) append(users, `${namespaceOf(pod)}/${name}`, pod);
    }
    return users;
  });
}
