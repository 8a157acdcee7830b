import { NODES, STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES } from '../../functions/adapters/kube/kinds.ts';
import type { PersistentVolume, PersistentVolumeClaim, ResourceList } from '../../shared/model/kube.ts';
import { LABEL } from '../../shared/model/names.ts';
import type { Agent } from '../client/agent.ts';
import { allowedZones, claimRefOf, RESCHEDULE, volumeFor } from '../cluster/provisioning.ts';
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
    : (allowedZones(storageClass)[0] ?? defaultZone);
  if (zone) await agent.kube.create(VOLUMES, claimedVolume(claim, zone));
  else await agent.kube.patch(VOLUME_CLAIMS, claim.metadata, RESCHEDULE);
}

function claimedVolume(claim: PersistentVolumeClaim, zone: string): PersistentVolume {
  const { resources, volumeMode }: ClaimSpec = claim.spec;
  const volume = volumeFor(claim, EBS_DRIVER, zone);
  const spec = { ...volume.spec, volumeMode, capacity: resources?.requests, claimRef: claimRefOf(claim) };
  return { ...volume, spec };
}
