import type { PersistentVolumeClaim, StorageClass } from '../../shared/model/kube.ts';
import { keyOf } from '../../shared/model/pods.ts';
import type { ClusterObjects } from '../../shared/snapshot/types.ts';
import type { Input } from './input.ts';

const IS_DEFAULT = 'storageclass.kubernetes.io/is-default-class';

export function completeStorage(
  input: Input,
  fromTemplates: PersistentVolumeClaim[],
): Pick<ClusterObjects, 'persistentVolumeClaims' | 'storageClasses'> {
  const given = input.all<PersistentVolumeClaim>('PersistentVolumeClaim');
  const givenKeys = new Set(given.map(keyOf));
  const made = fromTemplates.filter((claim) => !givenKeys.has(keyOf(claim)));
  const givenClasses = input.all<StorageClass>('StorageClass');
  const storageClasses = givenClasses.length > 0 ? givenClasses : assumeClasses(made, input);
  const defaultClass = storageClasses.find(({ metadata }) => metadata.annotations?.[IS_DEFAULT] === 'true');
  const persistentVolumeClaims = [...given, ...made].map((claim) => ({
    ...claim,
    spec: { ...claim.spec, storageClassName: claim.spec.storageClassName ?? defaultClass?.metadata.name },
    status: { phase: claim.spec.volumeName ? 'Bound' : 'Pending', ...claim.status },
  }));
  return { persistentVolumeClaims, storageClasses };
}

/** An application's manifests seldom hold the cluster's StorageClass, so one is assumed for its StatefulSets. */
function assumeClasses(claims: PersistentVolumeClaim[], input: Input): StorageClass[] {
  const names = new Set(claims.map((claim) => claim.spec.storageClassName).filter((name) => name !== ''));
  if (names.size > 0)
    input.warn('The input has no StorageClass, so volumeClaimTemplates are planned as EBS volumes in any zone');
  return [...names].map((name) => ({
    metadata: { name: name ?? 'assumed-default', annotations: { [IS_DEFAULT]: String(name === undefined) } },
    provisioner: 'ebs.csi.aws.com',
    volumeBindingMode: 'WaitForFirstConsumer',
  }));
}
