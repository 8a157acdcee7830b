// kube-scheduler lets pods that share a ReadWriteOnce EBS volume go to different nodes, but only one node can attach it.

import { append } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { isDeleting, isFinished, keyOf, namespaceOf } from '../model/pods.ts';
import { claimSelectorOf } from '../scheduling/pod-selector.ts';
import type { PodTerm } from '../scheduling/rules.ts';
import { storageOf } from '../scheduling/volumes.ts';
import type { Cluster } from '../snapshot/types.ts';

interface Sharing {
  /** The names of the pod's claims that another pod mounts too. */
  claims: string[];
  /** An affinity by hostname to the pods that those claims tie it to, directly or through other pods' claims. */
  term: PodTerm;
}

export function sharingOf(pod: Pod, cluster: Cluster): Sharing | undefined {
  const storage = storageOf(cluster);
  if (storage.neededBy(pod).singleNode.length === 0) return undefined;
  const namespace = namespaceOf(pod);
  const usersOf = (name: string): Pod[] => usersByClaim(cluster).get(`${namespace}/${name}`) ?? [];
  const sharedBy = (user: Pod): string[] =>
    storage.mountedBy(user).singleNode.filter((name) => usersOf(name).some((other) => keyOf(other) !== keyOf(user)));
  const claims = sharedBy(pod).sort();
  if (claims.length === 0) return undefined;
  const linked = new Set(claims);
  for (const name of linked) for (const other of usersOf(name).flatMap(sharedBy)) linked.add(other);
  const selector = claimSelectorOf(namespace, [...linked].sort());
  return { claims, term: { id: `${LABEL.hostname} ${selector.id}`, key: LABEL.hostname, selector } };
}

/** A pod that is terminating is about to release its volumes, so it does not count. */
function usersByClaim(cluster: Cluster): Map<string, Pod[]> {
  return cluster.cache.get(usersByClaim, cluster.objects, () => {
    const storage = storageOf(cluster);
    const users = new Map<string, Pod[]>();
    for (const pod of cluster.objects.pods) {
      if (!pod.spec.volumes?.length || isFinished(pod) || isDeleting(pod)) continue;
      for (const name of storage.mountedBy(pod).singleNode) append(users, `${namespaceOf(pod)}/${name}`, pod);
    }
    return users;
  });
}
