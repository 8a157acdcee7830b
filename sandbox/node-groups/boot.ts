import { mimeArchive, mimePart, NODE_CONFIG_TYPE } from '../../shared/launch/mime.ts';
import type { Labels, Taint } from '../../shared/model/kube.ts';
import type { Account } from '../aws/account.ts';
import { SERVICE_CIDR } from '../aws/eks.ts';

/** User data with which someone else's instance joins the account's cluster. */
export function joiningUserData(account: Account, labels: Labels, taints: readonly Taint[] = []): string {
  const details = account.controlPlane.cluster;
  const cluster = {
    name: account.clusterName,
    apiServerEndpoint: details?.endpoint,
    certificateAuthority: Buffer.from(details?.certificateAuthority ?? '').toString('base64'),
    cidr: SERVICE_CIDR,
  };
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  const kubelet = {
    config: { registerWithTaints: taints },
    flags: pairs.length > 0 ? [`--node-labels=${pairs.join(',')}`] : [],
  };
  const config = { apiVersion: 'node.eks.aws/v1alpha1', kind: 'NodeConfig', spec: { cluster, kubelet } };
  return mimeArchive([mimePart(NODE_CONFIG_TYPE, JSON.stringify(config))]);
}
