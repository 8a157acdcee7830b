import * as kinds from '../../functions/adapters/kube/kinds.ts';
import type { Clock } from '../../functions/ports.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import { type Informer, startInformer } from '../client/informer.ts';
import type { Change, SandboxCluster, SimulatedCluster } from '../cluster/types.ts';

/** A cluster's objects and their changes, without a request. */
export type ClusterCache = Pick<SimulatedCluster, 'objects' | 'onChange'>;

const WATCHED: kinds.Kind[] = [
  kinds.NODE_CLAIMS,
  kinds.NODE_CLASSES,
  kinds.NODE_POOLS,
  kinds.NODES,
  kinds.PODS,
  kinds.NAMESPACES,
  kinds.DAEMON_SETS,
  kinds.DISRUPTION_BUDGETS,
  kinds.VOLUME_CLAIMS,
  kinds.VOLUMES,
  kinds.STORAGE_CLASSES,
  kinds.CSI_NODES,
];

export function isSimulated(cluster: SandboxCluster): cluster is SimulatedCluster {
  return 'objects' in cluster;
}

/** The simulated cluster is read directly. A real one is read through informers, which lag a moment. */
export async function cacheOf(
  cluster: SandboxCluster,
  options: { clock: Clock; signal: AbortSignal },
): Promise<ClusterCache> {
  if (isSimulated(cluster)) return cluster;
  const listeners: ((change: Change) => void)[] = [];
  const informers = new Map<string, Informer<KubeObject>>();
  for (const watched of WATCHED) {
    const onChange = (before?: KubeObject, after?: KubeObject): void => {
      for (const listener of listeners) listener({ kind: watched.kind, before, after });
    };
    informers.set(watched.kind, await startInformer(cluster.admin, watched, { ...options, onChange }));
  }
  return {
    onChange: (listener) => void listeners.push(listener),
    objects<T extends KubeObject>({ kind, apiVersion }: kinds.Kind<T>): T[] {
      const informer = informers.get(kind);
      if (!informer) throw new Error(`${kind} is not watched on a real cluster; use world.kube.list`);
      // The items of a list come without their kind.
      return informer.list().map((object) => (object.kind ? object : { apiVersion, kind, ...object })) as T[];
    },
  };
}
