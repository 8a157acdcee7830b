// What the provisioners of the simulated and the real cluster have in common.
import { VOLUME_CLAIMS } from '../../functions/adapters/kube/kinds.ts';
import type { PersistentVolume, PersistentVolumeClaim, StorageClass } from '../../shared/model/kube.ts';
import { LABEL } from '../../shared/model/names.ts';
import { SELECTED_NODE } from '../scheduler/volumes.ts';

/** Dropping a claim's annotation asks the scheduler to choose again. */
export const RESCHEDULE = { metadata: { annotations: { [SELECTED_NODE]: null } } };

export function allowedZones({ allowedTopologies = [] }: StorageClass): string[] {
  const expressions = allowedTopologies.flatMap((topology) => topology.matchLabelExpressions ?? []);
  return expressions.flatMap(({ key, values }) => (key.endsWith('/zone') ? values : []));
}

export function provisionedName(claim: PersistentVolumeClaim): string {
  return `pvc-${claim.metadata.uid}`;
}

export function claimRefOf({ metadata: { name, namespace, uid } }: PersistentVolumeClaim): object {
  return { apiVersion: 'v1', kind: VOLUME_CLAIMS.kind, name, namespace, uid };
}

export function volumeFor(claim: PersistentVolumeClaim, driver: string, zone: string): PersistentVolume {
  const matchExpressions = [{ key: LABEL.zone, operator: 'In' as const, values: [zone] }];
  const spec = {
    accessModes: claim.spec.accessModes,
    storageClassName: claim.spec.storageClassName,
    csi: { driver, volumeHandle: `vol-${claim.metadata.uid?.replaceAll('-', '').slice(-17)}` },
    nodeAffinity: zone ? { required: { nodeSelectorTerms: [{ matchExpressions }] } } : undefined,
  };
  return { metadata: { name: provisionedName(claim) }, spec };
}
