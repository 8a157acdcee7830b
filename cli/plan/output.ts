import { driftOf } from '../../shared/guards/drift.ts';
import type { NodeOverlay } from '../../shared/model/karpenter.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import type { PlanReport } from '../../shared/preview/plan.ts';
import { candidateOf } from '../../shared/snapshot/candidates.ts';
import { findingsInContext } from '../../shared/snapshot/overlays/status.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import type { Finding } from '../../shared/validation/finding.ts';
import { findingsOf } from '../manifests/validate.ts';
import type { OverlayReport } from './overlay-text.ts';
import { regionWarnings } from './region.ts';

export interface PlanOutput extends PlanReport {
  /** Every node that is due to be replaced, now or as budgets allow. `isNew` when the manifests are the cause. */
  drifted: { node: string; reason: string; isNew: boolean }[];
  /** What is wrong with pools, classes, overlays and buffers. `object` is "Kind/name". */
  findings: ({ object: string } & Pick<Finding, 'severity' | 'field' | 'message'>)[];
  /** Every price in the plan is as these make it. */
  overlays: OverlayReport[];
  /** What the plan assumed or left out. */
  warnings: string[];
}

export function findingsIn(snapshot: Snapshot): PlanOutput['findings'] {
  const { pools, objects } = snapshot;
  const allOf = (owner: KubeObject): Finding[] => [
    ...findingsOf(owner),
    ...(owner.kind === 'NodeOverlay' ? findingsInContext(snapshot, owner as NodeOverlay) : []),
  ];
  return [
    ...pools.map(({ object }) => ({ ...object, kind: 'NodePool' })),
    ...objects.nodeClasses.map((object) => ({ ...object, kind: 'EC2NodeClass' })),
    ...objects.nodeOverlays.map((object) => ({ ...object, kind: 'NodeOverlay' })),
    ...objects.capacityBuffers.map((object) => ({ ...object, kind: 'CapacityBuffer' })),
  ].flatMap((owner) =>
    allOf(owner).map(({ severity, field, message }) => ({
      object: `${owner.kind}/${owner.metadata.name}`,
      severity,
      field,
      message,
    })),
  );
}

export function warningsAbout({ pools, catalog }: Snapshot): string[] {
  const warnings = pools.length === 0 ? ['There is no NodePool, so nothing can be launched'] : [];
  for (const { name, problems, types } of pools) {
    if (problems.length > 0) warnings.push(`NodePool "${name}" cannot launch: ${problems.join('; ')}`);
    else if (types.length === 0) warnings.push(`NodePool "${name}" cannot launch: no offering meets its requirements`);
  }
  return [...warnings, ...regionWarnings(catalog)];
}

/** `before` is the cluster without the manifests that were applied to it. */
export function driftedIn(snapshot: Snapshot, before: Snapshot | undefined): PlanOutput['drifted'] {
  const driftsIn = (each: Snapshot): { node: string; reason: string }[] =>
    each.machines.flatMap((machine) => {
      const candidate = machine.phase === 'leaving' ? undefined : candidateOf(each, machine);
      const drift = candidate && driftOf(each, machine, candidate.pool);
      return drift ? { node: machine.name, reason: drift.message } : [];
    });
  const known = before && new Set(driftsIn(before).map(({ node }) => node));
  return driftsIn(snapshot).map((drift) => ({ ...drift, isNew: known !== undefined && !known.has(drift.node) }));
}
