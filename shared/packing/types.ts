import type { Offering } from '../model/catalog.ts';
import type { Labels, Pod } from '../model/kube.ts';
import type { Resources } from '../model/resources.ts';

export interface PlannedLaunch {
  poolName: string;
  /** All on one market, likeliest first. Every one suits every pod. */
  offerings: Offering[];
  /** On-Demand offerings for when Spot has no capacity, if the pool and the pods allow them. */
  fallback: Offering[];
  /** Values chosen for custom labels that the pool's requirements leave open. */
  labels: Labels;
  pods: Pod[];
  /** Of its pods and its DaemonSets. */
  requests: Resources;
  /** Against limits: the largest capacity among the offerings and the fallback, and `nodes: 1`. */
  charge: Resources;
}

export interface Placement {
  pod: Pod;
  /** A `Machine.name`. */
  machine: string;
}

export interface Unschedulable {
  pod: Pod;
  /** One plain sentence per pool. */
  reasons: string[];
}

export interface Packing {
  launches: PlannedLaunch[];
  placements: Placement[];
  unschedulable: Unschedulable[];
}

export interface PackOptions {
  /** Use only the machines that exist; pods that need more come back as unschedulable, without reasons. */
  noLaunches?: boolean;
  /** Machines that take no further pods. */
  closedMachines?: Pick<ReadonlySet<string>, 'has'>;
  /** Scales the bound on the optimiser's work. 1 suits a real plan; a search that packs many times passes less. */
  effort?: number;
}
