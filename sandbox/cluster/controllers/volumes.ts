// Stands in for the volume binder and for a CSI driver whose volumes, like EBS's, live in one zone.
import { NODES, PODS, STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES } from '../../../functions/adapters/kube/kinds.ts';
import type { PersistentVolume, PersistentVolumeClaim, StorageClass } from '../../../shared/model/kube.ts';
import { keyOf } from '../../client/informer.ts';
import { EBS_DRIVER, SELECTED_NODE } from '../../scheduler/volumes.ts';
import { Controller, type Manager } from './manager.ts';
import { ownedBy } from './owned.ts';

const ZONE = 'topology.kubernetes.io/zone';

export function runVolumes(manager: Manager, random: () => number): void {
  const controller = new Controller(manager, 'persistent-volume-binder');
  const { store } = manager;
  const enqueue = controller.reconcile(VOLUME_CLAIMS, (claim) => {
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
    return zone === undefined ? undefined : controller.create(VOLUMES, volumeFor(claim, storageClass, zone));
  }

  function zoneFor(claim: PersistentVolumeClaim, storageClass: StorageClass): string | undefined {
    if (storageClass.volumeBindingMode === 'WaitForFirstConsumer') {
      const selected = claim.metadata.annotations?.[SELECTED_NODE];
      if (!selected) return undefined;
      const node = store.get(NODES, selected);
      // Dropping the annotation asks the scheduler to choose again.
      if (!node) annotate(claim, { [SELECTED_NODE]: undefined });
      return node && (node.metadata.labels?.[ZONE] ?? '');
    }
    const allowed = storageClass.allowedTopologies
      ?.flatMap((topology) => topology.matchLabelExpressions ?? [])
      .flatMap(({ key, values }) => (key.endsWith('/zone') ? values : []));
    const zones = allowed?.length
      ? allowed
      : store.list(NODES).flatMap(({ metadata }) => metadata.labels?.[ZONE] ?? []);
    return zones[Math.floor(random() * zones.length)];
  }

  function bind(claim: PersistentVolumeClaim, volume: PersistentVolume): void {
    const { name, namespace, uid } = claim.metadata;
    const claimRef = { apiVersion: 'v1', kind: VOLUME_CLAIMS.kind, name, namespace, uid };
    controller.update(VOLUMES, volume, (current) => ({ ...current, spec: { ...current.spec, claimRef } }));
    controller.setStatus(VOLUMES, volume, { phase: 'Bound' });
    annotate(claim, { 'pv.kubernetes.io/bind-completed': 'yes' }, volume.metadata.name);
    controller.setStatus(VOLUME_CLAIMS, claim, { phase: 'Bound' });
  }

  function annotate(claim: PersistentVolumeClaim, changes: object, volumeName?: string): void {
    controller.update(VOLUME_CLAIMS, claim, ({ metadata, spec, status }) => ({
      metadata: { ...metadata, annotations: { ...metadata.annotations, ...changes } },
      spec: { ...spec, volumeName },
      status,
    }));
  }

  function reclaim(claim: PersistentVolumeClaim): void {
    const volume = store.get(VOLUMES, provisionedName(claim));
    if (volume) controller.delete(VOLUMES, volume);
  }
}

/** Gives each generic ephemeral volume its claim. */
export function runEphemeralVolumes(manager: Manager): void {
  const controller = new Controller(manager, 'ephemeral-volume-controller');
  const enqueue = controller.reconcile(PODS, (pod) => {
    for (const { name, ephemeral } of pod.spec.volumes ?? []) {
      const ref = { name: `${pod.metadata.name}-${name}`, namespace: pod.metadata.namespace };
      const spec = ephemeral?.volumeClaimTemplate?.spec;
      const metadata = { ...ref, ownerReferences: ownedBy(PODS, pod) };
      if (spec && !manager.store.get(VOLUME_CLAIMS, ref)) controller.create(VOLUME_CLAIMS, { metadata, spec });
    }
  });
  manager.watch(PODS, (before, _after, pod) => {
    if (!before && pod.spec.volumes?.some(({ ephemeral }) => ephemeral)) enqueue(keyOf(pod));
  });
}

function provisionedName(claim: PersistentVolumeClaim): string {
  return `pvc-${claim.metadata.uid}`;
}

function volumeFor(claim: PersistentVolumeClaim, storageClass: StorageClass, zone: string): PersistentVolume {
  const driver = storageClass.provisioner === 'kubernetes.io/aws-ebs' ? EBS_DRIVER : storageClass.provisioner;
  const matchExpressions = [{ key: ZONE, operator: 'In' as const, values: [zone] }];
  const spec = {
    accessModes: claim.spec.accessModes,
    storageClassName: storageClass.metadata.name,
    csi: { driver, volumeHandle: `vol-${claim.metadata.uid?.replaceAll('-', '').slice(-17)}` },
    nodeAffinity: zone ? { required: { nodeSelectorTerms: [{ matchExpressions }] } } : undefined,
  };
  return { metadata: { name: provisionedName(claim) }, spec };
}
