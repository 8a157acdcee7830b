// Dealing an amount of money out over nodes, and adding it up again by cause.
import { groupBy, sumOf } from '../model/collections.ts';
import { compareText } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';
import type { Unit } from './census.ts';
import type { Replan } from './replan.ts';
import { heldBy } from './requests.ts';
import { type Cause, type CauseReport, HOURS_PER_MONTH } from './types.ts';

export interface Share {
  unit: Unit;
  hold: Cause;
  perHour: number;
}

/** A core costs about as much as 8 GiB, and a GPU as 8 cores. A pod that asks for nothing still takes a slot. */
function bulkOf(pod: Pod): number {
  const { cpu, memory, gpus } = heldBy(pod);
  return cpu + memory / (8 * 1024 ** 3) + gpus * 8 + 0.01;
}

/** How much more a node costs than its pods do in the fresh plan. */
export function wasteIn({ packing }: Replan): (unit: Unit) => number {
  const fair = new Map<string, number>();
  for (const { pods, offerings } of packing.launches) {
    const rate = (offerings[0]?.pricePerHour ?? 0) / sumOf(pods, bulkOf);
    for (const pod of pods) fair.set(keyOf(pod), rate * bulkOf(pod));
  }
  return ({ pricePerHour = 0, pods }) => Math.max(0, pricePerHour - sumOf(pods, (pod) => fair.get(keyOf(pod)) ?? 0));
}

/** In proportion to waste, or to price when none of the nodes wastes any. */
export function deal(perHour: number, holds: ReadonlyMap<Unit, Cause>, wasteOf: (unit: Unit) => number): Share[] {
  const weightOf = sumOf(holds.keys(), wasteOf) > 0 ? wasteOf : (unit: Unit): number => unit.pricePerHour ?? 0;
  const total = sumOf(holds.keys(), weightOf);
  return [...holds].map(([unit, hold]) => ({
    unit,
    hold,
    perHour: total > 0 ? (perHour * weightOf(unit)) / total : 0,
  }));
}

/** Dearest first, in whole cents. The rounding is carried along, so the causes add up to their rounded total. */
export function causesOf(shares: readonly Share[]): CauseReport[] {
  const groups = [...groupBy(shares, ({ hold }) => `${hold.cause} ${hold.subject}`)]
    .map(([key, own]) => ({ key, own, cents: sumOf(own, ({ perHour }) => perHour) * HOURS_PER_MONTH * 100 }))
    .sort((a, b) => b.cents - a.cents || compareText(a.key, b.key));
  let running = 0;
  return groups.flatMap(({ own, cents }) => {
    const whole = Math.round(running + cents) - Math.round(running);
    running += cents;
    const dearest = own.filter(({ perHour }) => perHour > 0).sort((a, b) => b.perHour - a.perHour);
    const nodes = [...new Set(dearest.map(({ unit }) => unit.name))];
    return whole > 0 && dearest[0] ? { ...dearest[0].hold, dollarsPerMonth: whole / 100, nodes } : [];
  });
}
