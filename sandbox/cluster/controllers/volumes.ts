// Stands in for the volume binder and for a CSI driver whose volumes, like EBS's, live in one zone.

import { NODES, PODS, STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES } from '../../../functions/adapters/kube/kinds.ts';
import type { PersistentVolume, PersistentVolumeClaim, StorageClass } from '../../../shared/model/kube.ts';
import { LABEL } from '../../../shared/model/names.ts';
import { keyOf } from '../../client/informer.ts';
import { EBS_DRIVER, SELECTED_NODE } from '../../scheduler/volumes.ts';
import { allowedZones, claimRefOf, provisionedName, RESCHEDULE, volumeFor } from '../provisioning.ts';
import type { Manager } from './manager.ts';
import { ownedBy } from './owned.ts';

export function runVolumes(manager: Manager, random: () => number): void {
  const { store } = manager;
  const enqueue = manager.reconcile(VOLUME_CLAIMS, (claim) => {
    if (claim.status?.phase === 'Bound') return;
    const volume = claim.spec.volumeName ? store.get(VOLUMES, claim.spec.volumeName) : provision(claim);
    if (volume) bind(claim, volume);
  });
  manager.watch(VOLUME_CLAIMS, (_before, after, claim) => {
    if (after) enqueue(keyOf(after));
    else manager.queue(`reclaim ${claim.metadata.uid}`, () => reclaim(claim));
  });
  for (const kind of [STORAGE_CLASSES, VOLUMES, NODES])
    manager.watch<{ metadata: { name: string } }>(kind, (before) => {
      for (const claim of before ? [] : store.list(VOLUME_CLAIMS))
        if (claim.status?.phase !== 'Bound') enqueue(keyOf(claim));
    });

  function provision(claim: PersistentVolumeClaim): PersistentVolume | undefined {
    const storageClass = store.get(STORAGE_CLASSES, claim.spec.storageClassName ?? '');
    if (!storageClass || storageClass.provisioner === 'kubernetes.io/no-provisioner') return undefined;
    const zone = zoneFor(claim, storageClass);
    const driver = storageClass.provisioner === 'kubernetes.io/aws-ebs' ? EBS_DRIVER : storageClass.provisioner;
    return zone === undefined ? undefined : manager.create(VOLUMES, volumeFor(claim, driver, zone));
  }

  function zoneFor(claim: PersistentVolumeClaim, storageClass: StorageClass): string | undefined {
    if (storageClass.volumeBindingMode === 'WaitForFirstConsumer') {
      const selected = claim.metadata.annotations?.[SELECTED_NODE];
      if (!selected) return undefined;
      const node = store.get(NODES, selected);
      if (!node) manager.patch(VOLUME_CLAIMS, claim, RESCHEDULE);
      return node && (node.metadata.labels?.[LABEL.zone] ?? '');
    }
    const allowed = allowedZones(storageClass);
    const zones =
      allowed.length > 0 ? allowed : store.list(NODES).flatMap(({ metadata }) => metadata.labels?.[LABEL.zone] ?? []);
    return zones[Math.floor(random() * zones.length)];
  }

  function bind(claim: PersistentVolumeClaim, volume: PersistentVolume): void {
    manager.patch(VOLUMES, volume, { spec: { claimRef: claimRefOf(claim) } });
    manager.setStatus(VOLUMES, volume, { phase: 'Bound' });
    const annotations = { 'pv.kubernetes.io/bind-completed': 'yes' };
    manager.patch(VOLUME_CLAIMS, claim, { metadata: { annotations }, spec: { volumeName: volume.metadata.name } });
    manager.setStatus(VOLUME_CLAIMS, claim, { phase: 'Bound' });
  }

  function reclaim(claim: PersistentVolumeClaim): void {
    const volume = store.get(VOLUMES, provisionedName(claim));
    if (volume) manager.delete(VOLUMES, volume);
  }
}

/** Gives each generic ephemeral volume its claim. */
export function runEphemeralVolumes(manager: Manager): void {
  const enqueue = manager.reconcile(PODS, (pod) => {
    for (const { name, ephemeral } of pod.spec.volumes ?? []) {
      const ref = { name: `${pod.metadata.name}-${name}`, namespace: pod.metadata.namespace };
      const spec = ephemeral?.volumeClaimTemplate?.spec;
      const metadata = { ...ref, ownerReferences: ownedBy(PODS, pod) };
      if (spec && !manager.store.get(VOLUME_CLAIMS, ref)) manager.create(VOLUME_CLAIMS, { metadata, spec });
    }
  });
  manager.watch(PODS, (before, _after, pod) => {
    if (!before && pod.spec.volumes?.some(({ ephemeral }) => ephemeral)) enqueue(keyOf(pod));
  });
}
