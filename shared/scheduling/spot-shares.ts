// EC2 reclaims the instances of one type and zone together, so no Spot offering may hold much of a pool.

import { remember } from '../model/cache.ts';
import type { OfferingRef } from '../model/catalog.ts';
import { orderOf } from '../model/claim-records.ts';
import { increase, sumOf } from '../model/collections.ts';
import { LABEL } from '../model/names.ts';
import { maxSpotShareOf } from '../model/pool-settings.ts';
import { poolNamed } from '../snapshot/pools.ts';
import { capacityTypeOf, instanceTypeOf } from '../snapshot/prices.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { usageOf } from './existing-node.ts';

/** A pool of up to this many vCPUs may be on one Spot node. */
export const SMALL_POOL_VCPUS = 64;

/** A small pool stays within the limit that it will grow into, if that costs no more than this many times as much. */
export const SMALL_POOL_PREMIUM = 1.05;

/** Pods that fill no more than this fit a small pool, with room for the sizes that nodes come in. */
const FITS_SMALL_POOL = 0.75 * SMALL_POOL_VCPUS;

/** A pool with only one or two offerings is always above the limit, and must still be able to shrink. */
const LEAST_RISE = 0.02;

type Bought = Pick<OfferingRef, 'instanceType' | 'zone'> & { capacityType: string };

/** The vCPUs of one pool, and the most of them that each Spot offering may turn out to hold. */
export class SpotShares {
  vcpus = 0;
  /** By `spotKeyOf`. */
  readonly held = new Map<string, number>();
  readonly offerings = new Map<string, Bought>();
  readonly maxShare: number;

  /** Machines that are leaving, or are among `without`, are no part of the pool. */
  constructor(
    private readonly snapshot: Snapshot,
    poolName: string,
    without: readonly Machine[] = [],
  ) {
    const pool = poolNamed(snapshot, poolName);
    this.maxShare = pool ? maxSpotShareOf(pool.object) : 1;
    for (const machine of snapshot.machines)
      if (machine.poolName === poolName && machine.phase !== 'leaving' && !without.includes(machine))
        this.add(possibleOfferingsOf(machine));
  }

  /** Counts a node that may become any of these offerings, and is likeliest to be the first. */
  add(offerings: readonly Bought[]): void {
    for (const [at, offering] of offerings.entries()) {
      const vcpus = instanceTypeOf(this.snapshot, { [LABEL.instanceType]: offering.instanceType })?.vcpus ?? 0;
      if (at === 0) this.vcpus += vcpus;
      if (offering.capacityType !== 'spot') continue;
      increase(this.held, spotKeyOf(offering), vcpus);
      this.offerings.set(spotKeyOf(offering), offering);
    }
  }

  /** The most that one offering may hold in a pool of this size. A small pool gets the limit that it will grow into. */
  limitAt(vcpus: number): number {
    return this.maxShare >= 1 ? Infinity : this.maxShare * Math.max(vcpus, SMALL_POOL_VCPUS);
  }
}

export function spotKeyOf({ instanceType, zone }: Pick<OfferingRef, 'instanceType' | 'zone'>): string {
  return `${instanceType} in ${zone}`;
}

/** One, once EC2 has chosen. */
export function possibleOfferingsOf({ claim, labels, phase }: Machine): readonly Bought[] {
  const ordered = (phase === 'booting' && claim && !claim.metadata.labels?.[LABEL.zone] && orderOf(claim)) || undefined;
  if (ordered?.offerings.length) return [...ordered.offerings, ...ordered.fallback];
  const { [LABEL.instanceType]: instanceType = '', [LABEL.zone]: zone = '' } = labels;
  return [{ instanceType, zone, capacityType: capacityTypeOf(labels) }];
}

/** For reading only, as every packing of the snapshot gets the same object. */
export function spotSharesOf(snapshot: Snapshot, poolName: string): SpotShares {
  const byPool = snapshot.cache.getWhile(sharesByPool, snapshot.machines, [snapshot.pools], sharesByPool);
  return remember(byPool, poolName, () => new SpotShares(snapshot, poolName));
}

function sharesByPool(): Map<string, SpotShares> {
  return new Map();
}

/** The Spot offerings whose share the leaving machines raise to more than the limit. */
export function offeringsOverShare(snapshot: Snapshot, poolName: string): Bought[] {
  if (!mayBeOverShare(snapshot, poolName)) return [];
  const shares = spotSharesOf(snapshot, poolName);
  const over = [...shares.held].filter(([, vcpus]) => vcpus > shares.limitAt(shares.vcpus));
  if (over.length === 0 || fitsSmallPool(snapshot, poolName)) return [];
  const before = new SpotShares(snapshot, poolName);
  for (const machine of snapshot.machines)
    if (machine.poolName === poolName && machine.phase === 'leaving') before.add(possibleOfferingsOf(machine));
  const raised = over.filter(
    ([key, vcpus]) => vcpus / shares.vcpus > (before.held.get(key) ?? 0) / before.vcpus + LEAST_RISE,
  );
  return raised.flatMap(([key]) => shares.offerings.get(key) ?? []);
}

/** Spares each simulation of a large cluster from counting all its offerings again. */
function mayBeOverShare(snapshot: Snapshot, poolName: string): boolean {
  const spot = snapshot.cache.getByText(
    spotSharesOf,
    snapshot.objects,
    poolName,
    () => new SpotShares(snapshot, poolName),
  );
  if (spot.held.size === 0) return false;
  const leavingCpu = sumOf(snapshot.machines, ({ phase, limitUsage }) =>
    phase === 'leaving' ? (limitUsage.cpu ?? 0) : 0,
  );
  return Math.max(...spot.held.values()) > spot.limitAt(spot.vcpus - leavingCpu / 1000);
}

/** Each node counts by the larger of its shares of CPU and memory that pods request. */
export function fitsSmallPool({ objects, machines, cache }: Snapshot, pool: string): boolean {
  const vcpusInUse = ({ poolName, pods, limitUsage: { cpu = 0, memory = 0 } }: Machine): number => {
    if (poolName !== pool || memory === 0) return 0;
    const { used } = usageOf(pods, cache);
    return Math.max(used.cpu ?? 0, (cpu * (used.memory ?? 0)) / memory) / 1000;
  };
  return cache.getByText(fitsSmallPool, objects, pool, () => sumOf(machines, vcpusInUse) <= FITS_SMALL_POOL);
}
