import { forEachLimited } from '../../functions/adapters/concurrency.ts';
import { isDeployedToObserve, OBSERVE_SETTING } from '../../functions/adapters/kube/heartbeat.ts';
import { NODES } from '../../functions/adapters/kube/kinds.ts';
import { errorMessage } from '../../functions/adapters/retry.ts';
import type { Assessment } from '../../shared/handover/common.ts';
import { closing, isBegun, reopening } from '../../shared/handover/migration-marks.ts';
import { instanceIdOfNode, proposePool, wavesOf } from '../../shared/handover/node-group.ts';
import { podsWithoutRoom, protections, workloadPodsOn } from '../../shared/handover/wave.ts';
import type { NodePool } from '../../shared/model/karpenter.ts';
import type { Node } from '../../shared/model/kube.ts';
import { findNamed } from '../../shared/model/pods.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { CONCURRENT_WRITES, ResumableError, readSnapshot } from '../adopt/ports.ts';
import { type FoundGroup, findGroup, type Group, type Migrator, readGroup } from './group.ts';
import { freeze, frozenNotice, sizeAtStart } from './size.ts';
import { moveWave, namesOf, whyNoPlanner } from './wave.ts';

export interface MigrationReport extends Assessment {
  outcome: 'preview' | 'refused' | 'done';
  autoScalingGroup: string;
  nodePools: NodePool[];
  waves: { node: string; instance: string; pods: number }[][];
}

/** Keeps no state of its own: what is left to do is what is left in the group. */
export async function migrate(
  migrator: Migrator,
  name: string,
  { apply }: { apply?: boolean },
): Promise<MigrationReport> {
  const found = await findGroup(migrator, name);
  const report = await preview(migrator, found, await readSnapshot(migrator));
  if (!apply) return report;
  if (report.blockers.length > 0) return { ...report, outcome: 'refused' };

  try {
    await freeze(migrator, found.group);
    migrator.say(`Froze the size of group ${found.group.name}`);
    await moveAll(migrator, found.group.name);
  } catch (error) {
    await reopen(migrator, found.group).catch((failure: unknown) =>
      migrator.say(`The group's nodes may still be cordoned: ${errorMessage(failure)}`),
    );
    migrator.say(frozenNotice(found.group));
    throw error;
  }
  return { ...report, outcome: 'done' };
}

function nodesOf(group: Group, nodes: readonly Node[]): Node[] {
  const ids = new Set(group.instances.map(({ id }) => id));
  return nodes.filter((node) => ids.has(instanceIdOfNode(node)));
}

async function preview(migrator: Migrator, found: FoundGroup, snapshot: Snapshot): Promise<MigrationReport> {
  const { group, template, status = 'ACTIVE' } = found;
  const { objects } = snapshot;
  const nodes = nodesOf(group, objects.nodes);
  const classes = objects.nodeClasses.map(({ metadata }) => metadata.name);
  const nodeClass = classes.includes('default') ? 'default' : (classes[0] ?? 'default');
  const pool = proposePool(template, nodes, nodeClass);
  const isObserving = await isDeployedToObserve(migrator.kube);
  const blockers = [
    isObserving ? `Dovetail only observes, because ${OBSERVE_SETTING}` : await whyNoPlanner(migrator, snapshot),
    /^(ACTIVE|DEGRADED)$/.test(status) ? undefined : `The node group is ${status}; wait until it is ACTIVE`,
    ...groupBlockers(group, nodes),
    ...protections(snapshot, namesOf(nodes)),
    ...roomBlockers(snapshot, nodes, pool),
  ];
  return {
    outcome: 'preview',
    autoScalingGroup: group.name,
    nodePools: [pool],
    waves: wavesOf(nodes, sizeAtStart(group), isBegun).map((wave) =>
      wave.map((node) => ({
        node: node.metadata.name,
        instance: instanceIdOfNode(node),
        pods: workloadPodsOn(snapshot, namesOf([node])).length,
      })),
    ),
    blockers: blockers.filter((blocker) => blocker !== undefined),
    notes: [
      classes.length === 0
        ? 'There is no EC2NodeClass; create one named "default"'
        : `The image, disks, user data, role and network come from EC2NodeClass ${nodeClass}, not from the group's launch template`,
    ],
  };
}

function groupBlockers({ instances, suspended, name }: Group, nodes: readonly Node[]): string[] {
  const joined = new Set(nodes.map(instanceIdOfNode));
  return [
    ...instances.flatMap(({ id, state }) => {
      if (state !== 'InService')
        return `Instance ${id} is ${state}; wait until it is InService, or take it out of the group`;
      return joined.has(id) ? [] : `Instance ${id} has no node in this cluster; wait for it to join, or terminate it`;
    }),
    ...(suspended.includes('Terminate') ? [`Group ${name} has its Terminate process suspended; resume it`] : []),
  ];
}

function roomBlockers(snapshot: Snapshot, nodes: readonly Node[], proposed: NodePool): string[] {
  const without = podsWithoutRoom(snapshot, namesOf(nodes));
  if (without.length === 0 || findNamed(snapshot.objects.nodePools, proposed.metadata.name)) return without;
  return [
    `No NodePool has room for ${without.length} of the group's pods; apply the proposed one, which -o yaml prints`,
    ...podsWithoutRoom(snapshot, namesOf(nodes), proposed).map((reason) => `Even with it, ${reason}`),
  ];
}

async function moveAll(migrator: Migrator, name: string): Promise<void> {
  const { kube } = migrator;
  for (let count = 1; ; count++) {
    const group = await readGroup(migrator, name);
    const snapshot = await readSnapshot(migrator);
    const nodes = nodesOf(group, snapshot.objects.nodes);
    const waves = wavesOf(nodes, sizeAtStart(group), isBegun);
    const [blocker] = [...groupBlockers(group, nodes), ...protections(snapshot, namesOf(nodes))];
    if (blocker) throw new ResumableError(blocker);
    if (!waves[0]) return;
    if (migrator.signal?.aborted) throw new ResumableError(`Interrupted before wave ${count}`);
    await forEachLimited(nodes, CONCURRENT_WRITES, (node) => kube.update(NODES, node, closing));
    migrator.say(`Wave ${count} of ${count + waves.length - 1}: ${[...namesOf(waves[0])].join(', ')}`);
    await moveWave(migrator, name, waves[0]);
  }
}

/** The group's size stays frozen. Its nodes are uncordoned, and the planner stops buying for them. */
async function reopen(migrator: Migrator, known: Group): Promise<void> {
  const { kube } = migrator;
  const group = await readGroup(migrator, known.name).catch(() => known);
  const nodes = nodesOf(group, await kube.list(NODES));
  await forEachLimited(nodes, CONCURRENT_WRITES, (node) => kube.update(NODES, node, reopening));
}
