import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import { ExistingNode } from '../scheduling/existing-node.ts';
import { afterDrain, type NodeInfo, nodeInfoOf } from '../scheduling/node-info.ts';
import { Topology, type TopologyCheck } from '../scheduling/topology.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { orderRooms, RoomScan } from './free-room.ts';
import type { Group, Stage } from './groups.ts';
import { matchSeats } from './seats.ts';
import type { PackOptions } from './types.ts';

/** Pods of one group that have no place yet. */
export interface Cohort {
  stage: Stage;
  pods: Pod[];
}

/** The machines that exist, and what one attempt at a plan has put on them and between them. */
export class Board {
  readonly hosts: readonly NodeInfo[];
  readonly topology: Topology;
  readonly placements: Map<Pod, ExistingNode>;
  /** Placements that no new node can undo: seats, and pending pods that the scheduler can bind at once. */
  readonly settled: { group: Group; host: NodeInfo }[] = [];
  /** Every other pod with a place, in an order in which the rules allow them. */
  readonly steps = new Map<Pod, Stage>();
  readonly unseated: Cohort[];
  private readonly seatedGroups: ReadonlySet<Group>;
  private readonly open: readonly ExistingNode[];
  private readonly checks = new Map<Stage, TopologyCheck>();
  private readonly scans = new Map<Stage, RoomScan>();

  /** `coming` are nodes that the plan is known to add. */
  constructor(snapshot: Snapshot, groups: readonly Group[], options: PackOptions, coming: readonly NodeInfo[]) {
    this.hosts = snapshot.machines.map((machine) => nodeInfoOf(afterDrain(machine, snapshot.cache), snapshot.cache));
    this.topology = new Topology(snapshot, [...this.hosts, ...coming]);
    this.topology.expectsEmptyHost = coming.length > 0;
    const { closedMachines: closed } = options;
    const rooms = (closed === 'all' ? [] : snapshot.machines.filter(({ name }) => !closed?.has(name)))
      .filter(({ phase }) => phase !== 'leaving' && phase !== 'unusable')
      .map((machine) => new ExistingNode(machine, snapshot));
    this.placements = matchSeats(groups, rooms, snapshot.cache);
    this.unseated = groups.flatMap((group) => {
      const pods = group.pods.filter((pod) => {
        const room = this.placements.get(pod);
        if (room) this.settle(group, room.host);
        return !room;
      });
      return group.stages[0] && pods.length > 0 ? { stage: group.stages[0], pods } : [];
    });
    this.seatedGroups = new Set(this.settled.map(({ group }) => group));
    const least = { cpu: leastRequest(groups, 'cpu'), memory: leastRequest(groups, 'memory'), pods: 1 };
    this.open = orderRooms(rooms.filter((room) => room.holds(least)));
  }

  /** The groups with pods that may be bound only after this plan's nodes have joined. */
  awaitingNodes(): Set<Group> {
    const groups = new Set(this.seatedGroups);
    for (const { group } of this.steps.values()) groups.add(group);
    return groups;
  }

  checkOf(stage: Stage): TopologyCheck {
    return remember(this.checks, stage, () => this.topology.checkFor(stage.group.pod, stage.rules));
  }

  /** Puts a pod in the free room of a machine, if one has it. */
  placeInFreeRoom(pod: Pod, stage: Stage, isBeforeLaunches: boolean): boolean {
    if (this.open.length === 0) return false;
    const room = remember(this.scans, stage, () => new RoomScan(stage, this.checkOf(stage), this.open)).find(pod);
    if (!room) return false;
    room.add(pod);
    this.placements.set(pod, room);
    if (isBeforeLaunches && !stage.group.isMoving && room.machine.phase === 'ready')
      this.settle(stage.group, room.host);
    else this.step(pod, stage, room.host);
    return true;
  }

  step(pod: Pod, stage: Stage, host: NodeInfo): void {
    this.topology.add(stage.group.pod, host);
    this.steps.set(pod, stage);
  }

  undoStep(pod: Pod, stage: Stage, host: NodeInfo): void {
    this.topology.add(stage.group.pod, host, -1);
    this.steps.delete(pod);
  }

  private settle(group: Group, host: NodeInfo): void {
    this.topology.add(group.pod, host);
    this.settled.push({ group, host });
  }
}

function leastRequest(groups: readonly Group[], resource: string): number {
  return groups.reduce((least, { needs }) => Math.min(least, needs[resource] ?? 0), Infinity);
}

/**
 * Offers every pod to `place` until none is taken, since one pod's place can open another's. Pods of a cohort are
 * alike, so the first refusal speaks for the rest. Returns what is left.
 */
export function placeAll(cohorts: readonly Cohort[], place: (pod: Pod, stage: Stage) => boolean): Cohort[] {
  let queues = cohorts.map(({ stage, pods }) => ({ stage, pods, next: 0 }));
  for (let isMoving = true; isMoving; ) {
    isMoving = false;
    for (const queue of queues)
      for (let pod = queue.pods[queue.next]; pod && place(pod, queue.stage); pod = queue.pods[++queue.next])
        isMoving = true;
    queues = queues.filter(({ pods, next }) => next < pods.length);
  }
  return queues.map(({ stage, pods, next }) => ({ stage, pods: pods.slice(next) }));
}
