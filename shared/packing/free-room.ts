import type { Pod } from '../model/kube.ts';
import { bulkOf } from '../model/resources.ts';
import type { ExistingNode } from '../scheduling/existing-node.ts';
import type { Misfit } from '../scheduling/misfit.ts';
import { unmetClause, untoleratedTaint } from '../scheduling/node-rules.ts';
import type { TopologyCheck } from '../scheduling/topology.ts';
import type { Stage } from './groups.ts';

/** Machines that are ready come first, and of those the fullest, which keeps large gaps for large pods. */
export function orderRooms(rooms: readonly ExistingNode[]): ExistingNode[] {
  return rooms
    .map((room) => ({ room, isNew: Number(room.machine.phase !== 'ready'), free: bulkOf(room.free) }))
    .sort((a, b) => a.isNew - b.isNew || a.free - b.free)
    .map(({ room }) => room);
}

/** Deals one group's pods round the machines that have room, so that replicas do not pile up on one. */
export class RoomScan {
  private readonly stage: Stage;
  private readonly check: TopologyCheck;
  private readonly rooms: readonly ExistingNode[];
  private unvisited = 0;
  /** Rooms that took a pod, or might once other pods have been placed. */
  private readonly again: ExistingNode[] = [];
  private cursor = 0;

  constructor(stage: Stage, check: TopologyCheck, rooms: readonly ExistingNode[]) {
    this.stage = stage;
    this.check = check;
    this.rooms = rooms;
  }

  find(pod: Pod): ExistingNode | undefined {
    while (this.unvisited < this.rooms.length) {
      const room = this.rooms[this.unvisited++];
      if (!room || !this.admits(room)) continue;
      const misfit = this.misfit(pod, room);
      if (!misfit || mayPass(misfit)) this.again.push(room);
      if (!misfit) return room;
    }
    for (let left = this.again.length; left > 0; left--) {
      this.cursor %= this.again.length;
      const room = this.again[this.cursor];
      const misfit = room && this.misfit(pod, room);
      if (misfit && !mayPass(misfit)) this.again.splice(this.cursor, 1);
      else this.cursor++;
      if (!misfit) return room;
    }
    return undefined;
  }

  private admits(room: ExistingNode): boolean {
    const { group, rules, avoidsSoftTaints } = this.stage;
    return (
      room.holds(group.profile.requests) &&
      !untoleratedTaint(room.host.taints, group.profile.tolerations, avoidsSoftTaints) &&
      !unmetClause(rules.node, room.host, false)
    );
  }

  private misfit(pod: Pod, room: ExistingNode): Misfit | undefined {
    return this.check(room.host) ?? room.misfit(pod);
  }
}

/** Whether placing more pods can lift it. Siblings differ in their volumes, so one may attach where another cannot. */
function mayPass(misfit: Misfit): boolean {
  return misfit.kind === 'spread' || misfit.kind === 'affinity' || misfit.kind === 'attachments';
}
