import { SetDesiredCapacityCommand, TerminateInstanceInAutoScalingGroupCommand } from '@aws-sdk/client-auto-scaling';
import { describe, expect, it } from 'vitest';
import { migrate } from '../../../cli/migrate/migrate.ts';
import { renderMigration } from '../../../cli/migrate/render.ts';
import { awsError } from '../../../sandbox/aws/service.ts';
import { NodeGroups } from '../../../sandbox/node-groups/node-groups.ts';
import { isInstanceTarget } from '../../../sandbox/promises/traffic.ts';
import { simulate } from '../../../sandbox/simulate.ts';
import { proposePool, wavesOf } from '../../../shared/handover/node-group.ts';
import { isTrue } from '../../../shared/model/conditions.ts';
import { checkNodePool } from '../../../shared/validation/node-pool.ts';
import { deployment, disruptionBudget, node, nodeClass, nodePool } from '../../builders.ts';
import { FILLS_A_NODE, idsOf, SMALL_NODES, track } from '../../scenarios/fleet.ts';
import { Killed, userOf } from './rig.ts';

const APPLY = { apply: true };
const scenario = (name, run) => it(name, () => simulate({ run }), 120_000);
const isRemoval = (write) => write instanceof TerminateInstanceInAutoScalingGroupCommand;
const closedNodes = (world) =>
  world
    .nodes()
    .filter(
      ({ spec, metadata }) => !metadata.labels['karpenter.sh/nodepool'] && (spec.unschedulable || spec.taints?.length),
    );

async function startGroup(world, options, ...manifests) {
  const groups = new NodeGroups(world.account, world.parts.runtime.clock);
  const group = groups.add({ name: 'workers', ...options });
  await world.until(() => world.nodes().filter((each) => isTrue(each, 'Ready')).length === options.size);
  await world.wait('10s');
  await world.apply(nodeClass(), manifests);
  await world.until(() => world.pods().length > 0 && world.pods().length === world.readyPods().length);
  return { groups, group, user: userOf(world, { groups }) };
}

describe('migrate', () => {
  scenario(
    'keeps a node in its load balancers until its pods have moved, and lets its connections drain',
    async (world) => {
      const spec = { type: 'NodePort', ports: [{ port: 80 }] };
      const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'web', namespace: 'default' }, spec };
      const { user } = await startGroup(
        world,
        { size: 1 },
        nodePool({ requirements: SMALL_NODES }),
        deployment('web', 2),
        service,
      );
      const targets = () =>
        world
          .nodes()
          .filter(isInstanceTarget)
          .map(({ metadata }) => metadata.name);
      const [[old], [instance]] = [targets(), idsOf(world)];
      const unreachable = track(
        world,
        () => world.readyPods('web').filter((pod) => !targets().includes(pod.spec.nodeName)).length,
      );
      const migration = migrate(user, 'workers', APPLY);
      await world.until(() => !targets().includes(old));
      await world.wait('290s');
      expect(idsOf(world)).toContain(instance);
      expect([(await migration).outcome, unreachable.most]).toEqual(['done', 0]);
    },
  );

  scenario('moves a managed group in waves, and no Deployment is ever below its PDB', async (world) => {
    const placed = { nodeSelector: { team: 'shop' }, tolerations: [{ key: 'shop', operator: 'Exists' }] };
    const taints = [{ key: 'shop', value: 'only', effect: 'NoSchedule' }];
    const { groups, group, user } = await startGroup(
      world,
      { size: 8, isManaged: true, labels: { team: 'shop' }, taints },
      deployment('web', 8, { cpu: '1200m', ...placed }),
      deployment('api', 3, { cpu: '300m', ...placed }),
      disruptionBudget('web', { minAvailable: 7 }),
      disruptionBudget('api', { maxUnavailable: 1 }),
    );
    const refused = await migrate(user, 'workers', APPLY);
    expect(refused).toMatchObject({ outcome: 'refused', blockers: [expect.stringMatching(/apply the proposed one/)] });
    expect(refused.waves.map((wave) => wave.length)).toEqual([2, 2, 2, 2]);
    expect(refused.nodePools[0].spec.template).toMatchObject({
      metadata: { labels: { team: 'shop' } },
      spec: { taints },
    });
    expect(renderMigration(refused)).toMatch(/8 nodes of eks-workers-\w+ in 4 waves/);
    expect(group.suspended.size).toBe(0);

    await world.apply(refused.nodePools);
    await world.wait('30s');
    const ready = ['web', 'api'].map((app) => track(world, () => world.readyPods(app).length));
    const leaving = track(
      world,
      () =>
        world
          .nodes()
          .filter(
            ({ metadata, spec }) =>
              metadata.annotations?.['dovetail/leaving-until'] &&
              group.staying().some(({ instance }) => spec.providerID.endsWith(instance.id)),
          ).length,
    );
    const pendingSince = new Map();
    let longestPendingMs = 0;
    world.cluster.onChange(({ kind, after }) => {
      if (kind !== 'Pod' || !after) return;
      if (!after.spec.nodeName && !pendingSince.has(after.metadata.uid))
        pendingSince.set(after.metadata.uid, world.now());
      if (after.spec.nodeName && !after.status?.startTime)
        longestPendingMs = Math.max(longestPendingMs, world.now() - pendingSince.get(after.metadata.uid));
    });
    // Cluster Autoscaler asks for one more node after each removal, and every reply to a removal is lost.
    const afterWrite = async (write) => {
      if (!isRemoval(write)) return;
      await groups.autoScaling.send(
        new SetDesiredCapacityCommand({ AutoScalingGroupName: group.name, DesiredCapacity: group.desired + 1 }),
      );
      throw awsError('InternalFailure', 'lost', 500);
    };
    expect((await migrate(userOf(world, { groups, afterWrite }), 'workers', APPLY)).outcome).toBe('done');

    expect(ready.map(({ least }) => least)).toEqual([7, 2]);
    expect(leaving.most).toBe(2);
    // A node takes 30 seconds or more to boot, so no successor waited for one.
    expect(longestPendingMs).toBeLessThan(25_000);
    expect(world.readyPods()).toHaveLength(11);
    expect(group).toMatchObject({ min: 0, max: 0, desired: 0, victims: [] });
    expect(world.account.instances().filter(({ tags }) => tags['aws:autoscaling:groupName'])).toHaveLength(8);
    expect(world.claims()).toHaveLength(8);
  });

  scenario('stops at trouble with the nodes open again, and resumes, even after being killed', async (world) => {
    const { groups, group, user } = await startGroup(
      world,
      { size: 2 },
      deployment('web', 2, FILLS_A_NODE),
      disruptionBudget('web', { minAvailable: 2 }),
      nodePool({ requirements: SMALL_NODES }),
    );
    await world.wait('30s');
    await expect(migrate({ ...user, timeoutMs: 120_000 }, 'workers', APPLY)).rejects.toThrow(
      /eviction of pod default\/web.*budget/,
    );
    await world.wait('5s');
    expect([closedNodes(world), world.readyPods('web').length]).toEqual([[], 2]);
    expect(group).toMatchObject({ min: 2, max: 2, desired: 2 });

    await world.apply(disruptionBudget('web', { minAvailable: 1 }));
    const ready = track(world, () => world.readyPods('web').length);
    const afterWrite = (write) => isRemoval(write) && Promise.reject(new Killed());
    await expect(migrate(userOf(world, { groups, afterWrite }), 'workers', APPLY)).rejects.toThrow(Killed);
    await world.wait('15s');
    expect((await migrate(user, 'workers', APPLY)).waves).toHaveLength(1);
    expect([ready.least, world.readyPods('web').length, world.claims().length]).toEqual([1, 2, 2]);
    expect(group).toMatchObject({
      desired: 0,
      victims: [],
      tags: { 'dovetail/before-migration': 'min=2 max=4 size=2 suspended=' },
    });
  });

  scenario('evicts nothing while no replacement comes, and names pods that cannot move', async (world) => {
    const { user } = await startGroup(
      world,
      { size: 1, isManaged: true },
      deployment('web', 1),
      nodePool({ requirements: SMALL_NODES }),
    );
    await expect(migrate(user, 'nope', {})).rejects.toThrow(/no managed node group "nope"/);
    const inBlock = async (command) => ({
      nodegroup: { ...(await user.eks.send(command)).nodegroup, capacityType: 'CAPACITY_BLOCK' },
    });
    await expect(migrate({ ...user, eks: { send: inBlock } }, 'workers', APPLY)).rejects.toThrow(/Capacity Block/);
    const pinned = [
      deployment('job', 1, { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }),
      deployment('tied', 1, { nodeSelector: { 'eks.amazonaws.com/nodegroup': 'workers' } }),
      deployment('operator', 1, { cpu: '100m', tolerations: [{ operator: 'Exists' }] }),
    ];
    await world.apply(pinned);
    await world.wait('30s');
    const blockers = (await migrate(user, 'workers', APPLY)).blockers.join('\n');
    expect(blockers).toMatch(/job-.*do-not-disrupt.*tied-.*nowhere to go/s);
    expect(blockers).toMatch(/operator-.*tolerates a cordon/);
    await world.delete(pinned);
    await world.wait('40s');

    const [before] = world.readyPods('web');
    world.account.withholdCapacity({});
    await expect(migrate({ ...user, signal: AbortSignal.abort() }, 'workers', APPLY)).rejects.toThrow(/Interrupted/);
    await expect(migrate({ ...user, timeoutMs: 90_000 }, 'workers', APPLY)).rejects.toThrow(
      /a Ready node for pod default\/web/,
    );
    expect(world.readyPods('web')).toEqual([before]);
    expect(world.nodes().filter(({ spec }) => spec.unschedulable)).toEqual([]);
  });

  scenario('begins no wave after Ctrl-C, and says how to thaw the group', async (world) => {
    const { groups, group } = await startGroup(
      world,
      { size: 3 },
      deployment('web', 1),
      nodePool({ requirements: SMALL_NODES }),
    );
    await world.wait('30s');
    const before = world.readyPods('web');
    const interruption = new AbortController();
    const said = [];
    const say = (line) => {
      said.push(line);
      if (line.startsWith('Froze')) interruption.abort();
    };
    const user = { ...userOf(world, { groups }), say, signal: interruption.signal };
    await expect(migrate(user, 'workers', APPLY)).rejects.toThrow('Interrupted before wave 1');
    expect([group.desired, world.readyPods('web')]).toEqual([3, before]);
    expect(said.at(-1)).toContain('resume-processes --auto-scaling-group-name workers');
  });

  scenario("counts others' nodes as capacity, and never disrupts them", async (world) => {
    const pool = nodePool({ requirements: SMALL_NODES, template: { expireAfter: '5m' } });
    await startGroup(world, { size: 2 }, pool, deployment('web', 2, FILLS_A_NODE));
    const theirs = idsOf(world);
    await world.scale('web', 3);
    await world.until(() => world.readyPods('web').length === 3);
    expect(world.claims()).toHaveLength(1);
    await world.scale('web', 0);
    await world.wait('8m');
    expect([idsOf(world), closedNodes(world), world.claims()]).toEqual([theirs, [], []]);
  });
});

describe('the proposal', () => {
  it.each([
    [3, 1],
    [4, 1],
    [10, 2],
    [16, 4],
    [103, 25],
  ])('moves a group of %i in waves of %i', (size, wave) => {
    const nodes = Array.from({ length: size }, (_, index) => node(`n-${index}`));
    const waves = wavesOf(nodes, size, (each) => each === nodes[2]);
    expect([waves[0].length, waves[0][0], new Set(waves.flat()).size]).toEqual([wave, nodes[2], size]);
  });

  it("keeps what every node has from its owner, and nothing of the system's", () => {
    const taints = [
      { key: 'gpu', effect: 'NoSchedule' },
      { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' },
    ];
    const labels = { team: 'ml', 'eks.amazonaws.com/nodegroup': 'x', 'topology.ebs.csi.aws.com/zone': 'us-east-1a' };
    const nodes = [node('a', { labels: { ...labels, canary: 'yes' }, taints }), node('b', { labels, taints })];
    const group = {
      name: 'My Group_1',
      labels: { 'alpha.eksctl.io/nodegroup-name': 'x' },
      taints: [],
      instanceTypes: ['m5.large'],
      capacityTypes: ['spot'],
      zones: [],
    };
    const pool = proposePool(group, nodes, 'default');
    expect([pool.metadata.name, pool.spec.template.metadata.labels, pool.spec.template.spec.taints]).toEqual([
      'my-group-1',
      { team: 'ml' },
      [taints[0]],
    ]);
    expect(checkNodePool(pool).filter(({ severity }) => severity === 'error')).toEqual([]);
  });
});
