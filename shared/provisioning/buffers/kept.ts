import type { Blocker } from '../../guards/blocker.ts';
import { groupBy } from '../../model/collections.ts';
import type { Pod } from '../../model/kube.ts';
import type { Packing, PackOptions, Placement } from '../../packing/types.ts';
import type { Outcome } from '../../simulation/simulate.ts';
import { podsIn } from '../../simulation/simulate.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { planHeadroom } from './give-way.ts';
import type { Headroom } from './pack.ts';
import { packHeadroom } from './pack.ts';
import { bufferOf } from './pods.ts';

/** The room that CapacityBuffers have, which a move should not take away. Disruption knows buffers only through this. */
export class KeptHeadroom {
  private readonly pods: readonly Pod[];
  private byMachine = new Map<string, Placement[]>();

  constructor({ placements, launches }: Headroom) {
    this.pods = [...podsIn(placements), ...launches.flatMap(({ bufferPods = [] }) => bufferPods)];
    this.moveTo(placements);
  }

  /** On the machines that exist, beside the pods that `packing` puts there. */
  static onMachines(snapshot: Snapshot, packing: Packing): KeptHeadroom {
    return new KeptHeadroom(planHeadroom(snapshot, { ...packing, launches: [] }, { noLaunches: true }));
  }

  isEmpty(): boolean {
    return this.pods.length === 0;
  }

  podsOn(machineName: string): Pod[] {
    return podsIn(this.byMachine.get(machineName) ?? []);
  }

  /** The keys of the buffers that have room on the machine. */
  buffersOn(machineName: string): string[] {
    return [...new Set(this.podsOn(machineName).map(bufferOf))];
  }

  /** Where the room would be after a change. `blocker` is set if some buffer would lose any. */
  packAfter({ snapshot, packing }: Outcome, options: PackOptions): Headroom & { blocker?: Blocker } {
    const headroom = packHeadroom(snapshot, packing, this.pods, options);
    const [lost] = headroom.unschedulable;
    return {
      ...headroom,
      blocker: lost && { kind: 'no-room-for-buffer', buffer: bufferOf(lost.pod), refusals: lost.refusals },
    };
  }

  moveTo(placements: readonly Placement[]): void {
    this.byMachine = groupBy(placements, ({ machine }) => machine);
  }
}
