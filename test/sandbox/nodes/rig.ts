// An account, a cluster and fake nodes, with no autoscaler: tests launch the instances themselves.
import { onTestFinished, vi } from 'vitest';
import { KubeClient } from '../../../functions/adapters/kube/client.ts';
import { createAccount } from '../../../sandbox/aws/account.ts';
import { SERVICE_CIDR } from '../../../sandbox/aws/eks.ts';
import { applyObjects } from '../../../sandbox/cluster/apply.ts';
import { startSimulatedCluster } from '../../../sandbox/cluster/simulated.ts';
import { startNodes } from '../../../sandbox/nodes/nodes.ts';
import { seededRandom } from '../../../sandbox/random.ts';
import { createTimers } from '../../../sandbox/stack/clock.ts';
import { NOW } from '../../builders.ts';

export const PLACE = { clusterName: 'sandbox', region: 'us-east-1', accountId: '111122223333' };

export const pass = (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000);

export function virtualClock() {
  vi.useFakeTimers({ now: NOW, toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  onTestFinished(() => void vi.useRealTimers());
  return createTimers();
}

export function nodeConfig(spec) {
  return JSON.stringify({ apiVersion: 'node.eks.aws/v1alpha1', kind: 'NodeConfig', spec });
}

export async function rigOn(startCluster, clock, { seed = 1, permissive = true, ...nodeOptions } = {}) {
  const running = new AbortController();
  const { signal } = running;
  const random = seededRandom(seed);
  const account = createAccount({ ...PLACE, clock, random, permissive, signal });
  const cluster = await startCluster({ clock, random, authenticate: account.authenticate });
  const stop = async () => {
    running.abort();
    await cluster.stop();
  };
  onTestFinished(stop);
  account.setCluster(cluster);
  const options = { bootSeconds: [20, 30], renewLeases: false, ...nodeOptions };
  const nodes = await startNodes({ account, transport: cluster.admin, clock, random, signal, ...options });
  const joining = {
    name: PLACE.clusterName,
    apiServerEndpoint: cluster.endpoint,
    certificateAuthority: btoa(cluster.certificateAuthority),
    cidr: SERVICE_CIDR,
  };
  const launch = ({ cluster: wrong, kubelet, ...given } = {}) =>
    account.addInstance({
      type: 'm6i.xlarge',
      zone: 'us-east-1a',
      roleName: 'node',
      userData: nodeConfig({ cluster: { ...joining, ...wrong }, kubelet }),
      ...given,
    });
  const kube = new KubeClient(cluster.admin, { clock, random });
  return {
    account,
    cluster,
    nodes,
    kube,
    launch,
    stop,
    apply: (...objects) => applyObjects(cluster.admin, objects.flat()),
  };
}

export function rig(options) {
  return rigOn(startSimulatedCluster, virtualClock(), options);
}

/** A pod without an owner, which the garbage collector leaves alone. */
export function barePod(name, { labels, namespace = 'default', cpu = '500m', memory = '256Mi', ports, ...spec } = {}) {
  const containers = [{ name: 'app', image: 'app', ports, resources: { requests: { cpu, memory } } }];
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name, namespace, labels }, spec: { containers, ...spec } };
}

export const STORAGE = [
  {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'gp3' },
    provisioner: 'ebs.csi.aws.com',
    volumeBindingMode: 'WaitForFirstConsumer',
  },
  {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'data', namespace: 'default' },
    spec: { storageClassName: 'gp3', accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  },
];

export const DATA_VOLUME = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
