import { describe, expect, it, vi } from 'vitest';
import { CSI_NODES, LEASES, NODES, PODS, VOLUME_ATTACHMENTS } from '../../../functions/adapters/kube/kinds.ts';
import { conditionOf, isTrue } from '../../../shared/model/conditions.ts';
import { buildCrds } from '../../../shared/model/crds.ts';
import { deployment, nodePool, podSpec } from '../../builders.ts';
import { barePod, DATA_VOLUME, pass, rig, STORAGE } from './rig.ts';

const taintKeys = (node) => (node.spec.taints ?? []).map(({ key }) => key);

async function withNode(given) {
  const parts = await rig();
  const instance = parts.launch(given);
  await pass(60);
  const podNamed = (name) => parts.cluster.objects(PODS).find((pod) => pod.metadata.name === name);
  return { ...parts, instance, nodeName: instance.privateDnsName, podNamed };
}

describe('joining', () => {
  it('registers NotReady, then gains cloud labels, readiness, a CSINode and devices in that order', async () => {
    const { cluster, launch } = await rig();
    const seen = new Set();
    cluster.onChange(({ kind, after }) => {
      if (kind === 'CSINode') seen.add('csi');
      if (kind !== 'Node') return;
      seen.add(`ready ${conditionOf(after, 'Ready').status}`);
      if (after.metadata.labels['topology.kubernetes.io/zone']) seen.add('zone');
      if (after.status.allocatable['nvidia.com/gpu'] === '1') seen.add('gpu');
    });
    const taint = { key: 'gpu', effect: 'NoSchedule' };
    const kubelet = { flags: ['--node-labels=team=ml'], config: { registerWithTaints: [taint] } };
    const { id } = launch({ type: 'g5.xlarge', zone: 'us-east-1b', kubelet });
    await pass(19);
    expect(cluster.objects(NODES)).toEqual([]);
    await pass(40);
    expect([...seen]).toEqual(['ready False', 'zone', 'ready True', 'csi', 'gpu']);
    const [node] = cluster.objects(NODES);
    expect(node.spec).toEqual({ providerID: `aws:///us-east-1b/${id}`, taints: [taint] });
    expect(node.metadata.labels).toMatchObject({ team: 'ml', 'node.kubernetes.io/instance-type': 'g5.xlarge' });
    expect(cluster.objects(CSI_NODES)[0].spec.drivers[0].allocatable.count).toBeGreaterThan(20);
  });

  it.each([
    ['cluster.name', { cluster: { name: 'other' } }],
    ['cluster.apiServerEndpoint', { cluster: { apiServerEndpoint: 'https://other.invalid' } }],
    ['cluster.certificateAuthority', { cluster: { certificateAuthority: btoa('other') } }],
    ['cluster.cidr', { cluster: { cidr: undefined } }],
    ['may not set the label', { kubelet: { flags: ['--node-labels=node-role.kubernetes.io/worker=yes'] } }],
    ['reserves more memory', { kubelet: { config: { systemReserved: { memory: '64Gi' } } } }],
    ['unique', { kubelet: { flags: ['--register-with-taints=a:NoSchedule,a:NoSchedule'] } }],
    ['no instance profile', { roleName: undefined }],
    ['no NodeConfig', { userData: '' }],
  ])('never joins: %s', async (cause, given) => {
    const { cluster, nodes } = await withNode(given);
    expect(cluster.objects(NODES)).toEqual([]);
    expect(nodes.joinFailures()).toEqual([expect.stringContaining(cause)]);
  });

  it('needs a node access entry in a strict account, and an image that works', async () => {
    const { account, cluster, launch, nodes } = await rig({ permissive: false });
    account.addAccessEntry({ principalArn: 'arn:aws:iam::111122223333:role/node', type: 'EC2_LINUX' });
    account.addAccessEntry({ principalArn: 'arn:aws:iam::111122223333:role/person', type: 'STANDARD' });
    const image = account.images.add({ name: 'bad', architecture: 'x86_64' });
    account.breakImage(image.id);
    const [good] = [launch(), launch({ roleName: 'person' }), launch({ image })];
    await pass(60);
    expect(cluster.objects(NODES).map((node) => node.metadata.name)).toEqual([good.privateDnsName]);
    expect(nodes.joinFailures().join()).toMatch(/access entry.*broken|broken.*access entry/);
  });

  it("lifts its pool's startup taints and no others", async () => {
    const { apply, cluster, launch } = await rig();
    const [agent, lasting] = ['agent', 'lasting'].map((key) => ({ key, effect: 'NoSchedule' }));
    await Promise.all([apply(buildCrds()), pass(5)]);
    await apply(nodePool({ template: { taints: [lasting], startupTaints: [agent] } }));
    const registerWithTaints = [agent, lasting, { key: 'karpenter.sh/unregistered', effect: 'NoExecute' }];
    launch({ tags: { 'karpenter.sh/nodepool': 'general' }, kubelet: { config: { registerWithTaints } } });
    await pass(60);
    expect(taintKeys(cluster.objects(NODES)[0])).toEqual(['lasting', 'karpenter.sh/unregistered']);
  });

  it('reports the memory that a scenario sets', async () => {
    const { cluster, launch, nodes } = await rig();
    nodes.setMemory('m6i.xlarge', 12 * 2 ** 30);
    launch();
    await pass(60);
    expect(cluster.objects(NODES)[0].status.capacity.memory).toBe('12Gi');
  });

  it('renews its Lease when asked, until it is stopped', async () => {
    const { cluster, launch, stop } = await rig({ renewLeases: true });
    launch();
    await pass(300);
    expect(Date.now() - Date.parse(cluster.objects(LEASES)[0].spec.renewTime)).toBeLessThanOrEqual(10_000);
    await stop();
    await pass(0);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('the kubelet', () => {
  const port = [{ containerPort: 80, hostPort: 80 }];

  it.each([
    ['OutOfcpu', { cpu: '3' }],
    ['OutOfmemory', { memory: '15Gi' }],
    ['NodeAffinity', { nodeSelector: { team: 'other' } }],
    ['NodePorts', { ports: port }],
  ])('refuses a bound pod with %s', async (reason, spec) => {
    const { apply, nodeName, nodes, podNamed } = await withNode();
    await apply(barePod('first', { nodeName, cpu: '1', ports: port }), barePod('second', { nodeName, ...spec }));
    await pass(10);
    expect(isTrue(podNamed('first'), 'Ready')).toBe(true);
    expect(podNamed('second').status).toMatchObject({ phase: 'Failed', reason });
    expect(nodes.refusals()).toEqual([expect.stringContaining(`default/second: ${reason}`)]);
  });

  it.each([
    ['NoExecute', 1],
    ['NoSchedule', 0],
  ])('under a %s taint refuses %i pods', async (effect, count) => {
    const { apply, nodeName, nodes } = await withNode({ kubelet: { flags: [`--register-with-taints=a:${effect}`] } });
    await apply(barePod('web', { nodeName }));
    await pass(10);
    expect(nodes.refusals()).toHaveLength(count);
  });

  it("keeps a terminating pod's room until it has stopped, within its grace period", async () => {
    const { apply, kube, nodeName, nodes, podNamed } = await withNode();
    nodes.slowToStop(() => true);
    await apply(barePod('old', { nodeName, cpu: '3', terminationGracePeriodSeconds: 60 }));
    await pass(10);
    await kube.delete(PODS, podNamed('old'));
    await pass(58);
    await apply(barePod('early', { nodeName, cpu: '3' }));
    await pass(2.5);
    expect(podNamed('old')).toBeUndefined();
    await apply(barePod('late', { nodeName, cpu: '3' }));
    await pass(10);
    expect([podNamed('early').status.phase, podNamed('late').status.phase]).toEqual(['Failed', 'Running']);
  });

  it('makes a pod Ready after its probe, or never', async () => {
    const { apply, nodeName, nodes, podNamed } = await withNode();
    nodes.neverReady((pod) => pod.metadata.name === 'sick');
    const slow = barePod('slow', { nodeName });
    slow.spec.containers[0].readinessProbe = { initialDelaySeconds: 30, tcpSocket: { port: 80 } };
    await apply(slow, barePod('sick', { nodeName }));
    const states = () =>
      ['slow', 'sick'].map((name) => `${podNamed(name).status.phase} ${isTrue(podNamed(name), 'Ready')}`);
    await pass(20);
    expect(states()).toEqual(['Running false', 'Running false']);
    await pass(20);
    expect(states()).toEqual(['Running true', 'Running false']);
  });

  it("completes a Job's pod, which frees its room", async () => {
    const { apply, cluster, nodes } = await withNode();
    nodes.runJobsFor([100, 100]);
    const template = { spec: podSpec({ cpu: '3', restartPolicy: 'Never' }) };
    const metadata = { name: 'sums', namespace: 'default' };
    await apply({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { parallelism: 2, completions: 2, template } });
    const phases = () => cluster.objects(PODS).map((pod) => pod.status.phase);
    await pass(150);
    expect(phases().sort()).toEqual(['Running', 'Succeeded']);
    await pass(100);
    expect(phases()).toEqual(['Succeeded', 'Succeeded']);
    expect(nodes.refusals()).toEqual([]);
  });
});

describe('volumes', () => {
  it.each([
    ['a clean stop', false, 5, 30],
    ['a dead kubelet', true, 300, 400],
  ])('after %s, holds the next pod until the volume has detached', async (_, hangs, stillHeld, free) => {
    const { apply, cluster, instance, kube, launch, nodes, podNamed } = await withNode();
    await apply(STORAGE, barePod('first', { volumes: DATA_VOLUME }));
    await pass(20);
    const { privateDnsName: next } = launch();
    await pass(60);
    const attachedTo = () => cluster.objects(VOLUME_ATTACHMENTS).map(({ spec }) => spec.nodeName);
    expect(attachedTo()).toEqual([instance.privateDnsName]);
    if (hangs) nodes.hang(instance.id);
    await kube.delete(PODS, podNamed('first'), hangs ? 0 : undefined);
    await apply(barePod('second', { nodeName: next, volumes: DATA_VOLUME }));
    await pass(stillHeld);
    expect([podNamed('second').status.phase, ...attachedTo()]).toEqual(['Pending', instance.privateDnsName]);
    await pass(free - stillHeld);
    expect([podNamed('second').status.phase, ...attachedTo()]).toEqual(['Running', next]);
  });
});

describe('the end of a node', () => {
  it('goes NotReady after its instance ends, and is then deleted', async () => {
    const { account, cluster, instance } = await withNode();
    const seen = [];
    cluster.onChange(({ kind, after }) => kind === 'Node' && seen.push(conditionOf(after, 'Ready')?.status ?? 'gone'));
    account.terminate(instance.id);
    await pass(39);
    expect(seen).toEqual([]);
    await pass(30);
    expect([...new Set(seen)]).toEqual(['Unknown', 'gone']);
  });

  it('is only tainted when its instance is stopped', async () => {
    const { account, apply, cluster, instance, podNamed } = await withNode();
    await apply(barePod('web'));
    await pass(10);
    account.stop(instance.id);
    await pass(120);
    expect(taintKeys(cluster.objects(NODES)[0])).toContain('node.cloudprovider.kubernetes.io/shutdown');
    expect(isTrue(podNamed('web'), 'Ready')).toBe(false);
  });

  it('never registers when its instance ends while it boots', async () => {
    const { account, cluster, launch } = await rig();
    const seen = [];
    cluster.onChange(({ kind }) => seen.push(kind));
    account.terminate(launch().id);
    await pass(120);
    expect(seen).not.toContain('Node');
  });
});

it('replays exactly from a seed, and does not poll when idle', async () => {
  const history = async (seed) => {
    const { apply, cluster, launch, stop } = await rig({ seed });
    const writes = [];
    cluster.onChange(({ kind, after }) => writes.push([Date.now(), kind, after?.metadata.name, after?.spec?.nodeName]));
    await apply(deployment('web', 20));
    for (let count = 0; count < 3; count++) launch();
    await pass(120);
    expect(cluster.objects(PODS).filter((pod) => isTrue(pod, 'Ready'))).toHaveLength(20);
    const busyUntil = Date.now();
    await vi.advanceTimersToNextTimerAsync();
    // The API server's own watch bookmarks and timeouts remain.
    expect(Date.now() - busyUntil).toBeGreaterThan(10_000);
    await stop();
    vi.useRealTimers();
    return writes;
  };
  const first = await history(7);
  expect(await history(7)).toEqual(first);
  expect(await history(8)).not.toEqual(first);
});
