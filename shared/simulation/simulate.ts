// The one way to ask "what if?". Everything above this layer packs pods and changes a snapshot through `simulate`.

import type { Offering } from '../model/catalog.ts';
import { sumOf } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { packPods } from '../packing/pack.ts';
import type { Packing, PackOptions } from '../packing/types.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { Change } from './changes.ts';
import { applyChange } from './changes.ts';

export interface Outcome {
  /** The cluster after the change. */
  readonly snapshot: Snapshot;
  /** Where its demand would go. It is worked out on first use, so an outcome that is only looked at packs nothing. */
  readonly packing: Packing;
}

/** With no change, the outcome is the plan for the cluster as it is. */
export function simulate(before: Snapshot, change: Change = {}, options: PackOptions = {}): Outcome {
  const snapshot = applyChange(before, change);
  let packing: Packing | undefined;
  return {
    snapshot,
    get packing(): Packing {
      packing ??= packPods(snapshot, options);
      return packing;
    },
  };
}

/** For asking only whether pods have room, where the cheapest fleet does not matter. */
export const QUICK: PackOptions = { effort: 0.1 };

export function podsIn(entries: readonly { pod: Pod }[]): Pod[] {
  return entries.map(({ pod }) => pod);
}

/** In dollars an hour, if EC2 picks the first offering of each. */
export function likeliestPrice(launches: readonly { offerings: readonly Offering[] }[]): number {
  return sumOf(launches, ({ offerings }) => offerings[0]?.pricePerHour ?? 0);
}
