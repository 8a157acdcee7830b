// What the contract cannot ask of the real control plane: it would take minutes, or a CSI driver.
import { expect, it, onTestFinished } from 'vitest';
import type { ListPage } from '../../../functions/adapters/kube/client.ts';
import {
  CONFIG_MAPS,
  EVENTS,
  kind,
  NODES,
  PODS,
  STORAGE_CLASSES,
  VOLUME_CLAIMS,
  VOLUMES,
} from '../../../functions/adapters/kube/kinds.ts';
import type { KubeTransport } from '../../../functions/adapters/kube/transport.ts';
import { startInformer } from '../../../sandbox/client/informer.ts';
import { applyObjects } from '../../../sandbox/cluster/apply.ts';
import { DEPLOYMENTS, JOBS, PRIORITY_CLASSES, STATEFUL_SETS } from '../../../sandbox/cluster/kinds/types.ts';
import type { Change } from '../../../sandbox/cluster/types.ts';
import { Api } from './contract/harness.ts';
import { virtualCluster } from './virtual.ts';

async function start(seed?: number) {
  const subject = await virtualCluster(seed);
  onTestFinished(() => subject.cluster.stop());
  return { ...subject, api: new Api(subject, 'default') };
}

it('expires a continue token after five minutes', async () => {
  const { api, pass } = await start();
  for (const name of ['a', 'b']) await api.create(CONFIG_MAPS, { metadata: { name } });
  const { metadata } = await api.ok<ListPage<object>>('GET', `${api.path(CONFIG_MAPS)}?limit=1`);
  const next = `${api.path(CONFIG_MAPS)}?limit=1&continue=${metadata.continue}`;
  await pass(299_000);
  expect(await api.status('GET', next)).toBe(200);
  await pass(1000);
  expect(await api.status('GET', next)).toBe(410);
});

it('lets an informer that fell behind the history catch up by listing again', async () => {
  const { api, pass, cluster, clock } = await start();
  for (const name of ['busy', 'gone', 'reborn']) await api.create(CONFIG_MAPS, { metadata: { name } });
  let isCutOff = true;
  const transport: KubeTransport = {
    request: cluster.admin.request,
    async *watch(path, signal) {
      if (isCutOff) throw new Error('connection reset');
      yield* cluster.admin.watch(path, signal);
    },
  };
  const changes: string[] = [];
  await startInformer(transport, CONFIG_MAPS, {
    clock,
    signal: api.done.signal,
    onChange: (before, after) => changes.push(`${before?.metadata.name ?? ''}>${after?.metadata.name ?? ''}`),
  });
  for (const name of ['gone', 'reborn']) await api.delete(CONFIG_MAPS, name);
  await api.create(CONFIG_MAPS, { metadata: { name: 'reborn' } });
  await pass(80_000);
  for (let count = 0; count < 100; count++) await api.patch(CONFIG_MAPS, 'busy', { data: { count: String(count) } });
  isCutOff = false;
  await pass(3000);
  expect(changes.slice(3)).toEqual(['gone>', 'busy>busy', 'reborn>', '>reborn']);
});

it('hands out frozen objects that keep their identity, and leaves the caller its own', async () => {
  const { api, cluster } = await start();
  const data = { x: '1' };
  for (const name of ['a', 'b']) await api.create(CONFIG_MAPS, { metadata: { name }, data });
  data.x = '2';
  const before = await api.list(CONFIG_MAPS);
  await api.patch(CONFIG_MAPS, 'b', { metadata: { labels: { changed: 'yes' } } });
  const after = cluster.objects(CONFIG_MAPS);
  expect(after[0]).toBe(before[0]);
  expect(after[1].data).toBe(before[1].data);
  expect(after[1].data).toEqual({ x: '1' });
  expect([after[1], after[1].metadata, after[1].metadata.labels, after[1].data].every(Object.isFrozen)).toBe(true);
});

it('repeats a run exactly for one seed', async () => {
  const run = async (seed: number) => {
    const { api, pass, cluster } = await start(seed);
    const changes: Change[] = [];
    cluster.onChange((change) => changes.push(change));
    for (const suffix of ['a', 'b']) await api.createNode(suffix);
    await api.create(DEPLOYMENTS, api.workload({ replicas: 5 }));
    await pass(30_000);
    return changes;
  };
  const changes = await run(1);
  expect(await run(1)).toEqual(changes);
  expect(await run(2)).not.toEqual(changes);
  expect(changes.filter(({ before, after }) => after?.spec?.nodeName && !before?.spec.nodeName)).toHaveLength(5);
});

it('holds no timer once stopped', async () => {
  const { api, pass, cluster, timers } = await start();
  await api.create(DEPLOYMENTS, api.workload());
  const seen = api.watch(PODS, '');
  await pass(1000);
  await cluster.stop();
  await pass(0);
  expect([seen.hasEnded, timers.countTimers()]).toEqual([true, 0]);
  await expect(api.list(PODS)).rejects.toThrow('has stopped');
});

it("provisions a volume in the chosen node's zone, which then ties the pod to it", async () => {
  const { api, pass, cluster } = await start();
  const zone = 'topology.kubernetes.io/zone';
  const metadata = { name: 'gp3', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } };
  await api.create(STORAGE_CLASSES, {
    metadata,
    provisioner: 'ebs.csi.aws.com',
    volumeBindingMode: 'WaitForFirstConsumer',
  });
  await api.create(STATEFUL_SETS, api.workload({ volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: {} }] }));
  await pass(10_000);
  expect(cluster.objects(VOLUMES)).toEqual([]);
  await api.createNode('b', {}, { [zone]: 'us-east-1b' });
  await api.awaitMatch(PODS, 'web-0', { spec: { nodeName: 'default-b' } });
  const [volume] = cluster.objects(VOLUMES);
  expect(volume.spec.nodeAffinity?.required?.nodeSelectorTerms).toEqual([
    { matchExpressions: [{ key: zone, operator: 'In', values: ['us-east-1b'] }] },
  ]);
  expect(cluster.objects(VOLUME_CLAIMS)).toMatchObject([
    { spec: { volumeName: volume.metadata.name }, status: { phase: 'Bound' } },
  ]);
  await api.delete(NODES, 'default-b');
  await api.createNode('a', {}, { [zone]: 'us-east-1a' });
  await pass(120_000);
  expect(cluster.objects(PODS)).toMatchObject([{ status: { conditions: [{ reason: 'Unschedulable' }] } }]);
});

it("deletes an unreachable node's pods after their default five minutes", async () => {
  const { api, pass } = await start();
  const nodeName = (await api.createNode('a')).metadata.name;
  await api.run(await api.createPod('a', { nodeName }));
  await api.patch(NODES, nodeName, { status: { conditions: [api.condition('Ready', 'Unknown')] } }, 'status');
  await pass(300_000);
  const pod = await api.get(PODS, 'a');
  expect([pod.metadata.deletionTimestamp, pod.status?.conditions?.[0].status]).toEqual([undefined, 'False']);
  await pass(10_000);
  expect((await api.get(PODS, 'a')).metadata.deletionTimestamp).toBeDefined();
});

it('backs a Job off after a failure, and fails it past its limit', async () => {
  const { api, pass } = await start();
  await api.create(JOBS, api.workload({ backoffLimit: 1 }, { restartPolicy: 'Never' }));
  await api.delete(PODS, (await api.awaitCount(PODS, 1))[0].metadata.name);
  await pass(9000);
  expect(await api.list(PODS)).toEqual([]);
  await api.delete(PODS, (await api.awaitCount(PODS, 1))[0].metadata.name);
  await api.awaitMatch(JOBS, 'web', { status: { failed: 2, conditions: [{ type: 'Failed' }] } });
});

it('says why a workload gets no pods, and tries again', async () => {
  const { api } = await start();
  await api.create(DEPLOYMENTS, api.workload({}, { priorityClassName: 'late' }));
  expect(await api.awaitCount(EVENTS, 1)).toMatchObject([
    { reason: 'FailedCreate', message: expect.stringContaining('late') },
  ]);
  await api.create(PRIORITY_CLASSES, { metadata: { name: 'late' }, value: 1 });
  await api.awaitCount(PODS, 1);
});

it("stores a bystander's kind without its CRD, but never one of Karpenter's", async () => {
  const { api, cluster } = await start();
  const monitors = kind('monitoring.example.com/v1', 'ServiceMonitor', 'servicemonitors');
  await applyObjects(cluster.admin, [
    { apiVersion: monitors.apiVersion, kind: monitors.kind, metadata: { name: 'a' } },
  ]);
  expect(await api.names(monitors)).toEqual(['a']);
  const pool = { apiVersion: 'karpenter.sh/v1', kind: 'NodePool', metadata: { name: 'a' } };
  await expect(applyObjects(cluster.admin, [pool])).rejects.toThrow('install its CRD');
});

it.each([
  [
    'a quantity that is none',
    { containers: [{ name: 'a', resources: { requests: { cpu: '2 cores' } } }] },
    'not a quantity',
  ],
  [
    'a request over its limit',
    { containers: [{ name: 'a', resources: { requests: { cpu: 2 }, limits: { cpu: 1 } } }] },
    'limit of 1',
  ],
  ['a map for a list', { containers: { name: 'a' } }, 'wrong type'],
  ['a map for a list that only controllers read', { volumes: { name: 'a' } }, 'spec.volumes'],
  ['an empty list item', { volumes: [null] }, 'spec.volumes'],
])('refuses a workload with %s', async (_, spec, message) => {
  const { api } = await start();
  expect((await api.tryCreate(DEPLOYMENTS, api.workload({}, spec))).body.message).toContain(message);
});
