import { NODES, STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES } from '../../functions/adapters/kube/kinds.ts';
import type { PersistentVolume, PersistentVolumeClaim, ResourceList, StorageClass } from '../../shared/model/kube.ts';
import { LABEL } from '../../shared/model/names.ts';
import type { Agent } from '../client/agent.ts';
import { EBS_DRIVER, SELECTED_NODE } from '../scheduler/volumes.ts';

const PROVISIONER = 'volume.kubernetes.io/storage-provisioner';

type ClaimSpec = PersistentVolumeClaim['spec'] & { resources?: { requests?: ResourceList }; volumeMode?: string };

/** A real controller manager hands a claim to its driver with this annotation. The in-process cluster never does. */
export function awaitsEbsVolume(claim: PersistentVolumeClaim | undefined): claim is PersistentVolumeClaim {
  return claim?.metadata.annotations?.[PROVISIONER] === EBS_DRIVER && !claim.spec.volumeName;
}

/** Acts as the EBS driver's provisioner, which here never deletes. The controller manager binds the new volume. */
export async function provision(agent: Agent, claim: PersistentVolumeClaim, defaultZone: string): Promise<void> {
  const storageClass = await agent.kube.get(STORAGE_CLASSES, { name: claim.spec.storageClassName ?? '' });
  if (!storageClass) return;
  const selected = claim.metadata.annotations?.[SELECTED_NODE];
  if (!selected && storageClass.volumeBindingMode === 'WaitForFirstConsumer') return;
  const zone = selected
    ? (await agent.kube.get(NODES, { name: selected }))?.metadata.labels?.[LABEL.zone]
    : (firstAllowedZone(storageClass) ?? defaultZone);
  if (zone) await agent.kube.create(VOLUMES, volumeFor(claim, zone));
  else await agent.kube.patch(VOLUME_CLAIMS, claim.metadata, { metadata: { annotations: { [SELECTED_NODE]: null } } });
}

function firstAllowedZone({ allowedTopologies = [] }: StorageClass): string | undefined {
  const expressions = allowedTopologies.flatMap((topology) => topology.matchLabelExpressions ?? []);
  return expressions.find(({ key }) => key.endsWith('/zone'))?.values[0];
}

function volumeFor(claim: PersistentVolumeClaim, zone: string): PersistentVolume {
  const { name, namespace, uid = '' } = claim.metadata;
  const { accessModes, resources, storageClassName, volumeMode }: ClaimSpec = claim.spec;
  const matchExpressions = [{ key: LABEL.zone, operator: 'In' as const, values: [zone] }];
  const spec = {
    accessModes,
    storageClassName,
    volumeMode,
    capacity: resources?.requests,
    claimRef: { apiVersion: 'v1', kind: VOLUME_CLAIMS.kind, name, namespace, uid },
    csi: { driver: EBS_DRIVER, volumeHandle: `vol-${uid.replaceAll('-', '').slice(-17)}` },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
  };
  return { metadata: { name: `pvc-${uid}` }, spec };
}
