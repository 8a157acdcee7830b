// Keeps each new Spot node within its share of the pool.

import { groupBy, sumOf } from '../model/collections.ts';
import { SMALL_POOL_PREMIUM, SMALL_POOL_VCPUS } from '../scheduling/spot-shares.ts';
import type { LaunchContext } from './launch-offerings.ts';
import type { OptionSet, OptionTest } from './option-set.ts';
import { type ChosenNodes, costOf, type NewNode, podsOf } from './pod-items.ts';
import { isSpot } from './pool-offerings.ts';

/** Smaller nodes may make a smaller pool, whose limit is lower again. */
const MAX_SPOT_TRIES = 3;

/** A pool's size is known only once its nodes are, so they are chosen again if a Spot node turns out too large. */
export function withinSpotShares(
  choose: (largestSpot: ReadonlyMap<string, number>) => ChosenNodes,
  context: LaunchContext,
): ChosenNodes {
  const restoreStart = context.limits.checkpoint();
  const largestSpot = new Map<string, number>();
  let chosen = choose(largestSpot);
  for (let tries = 0; tries < MAX_SPOT_TRIES; tries++) {
    const oversized = oversizedSpot(chosen.nodes, context).filter(
      ({ poolName, vcpus }) => vcpus < (largestSpot.get(poolName) ?? Infinity),
    );
    if (oversized.length === 0) break;
    for (const { poolName, vcpus } of oversized) largestSpot.set(poolName, vcpus);
    const restoreChosen = context.limits.checkpoint();
    restoreStart();
    const smaller = choose(largestSpot);
    const isTooDear =
      oversized.every(({ isSmallPool }) => isSmallPool) &&
      costOf(smaller.nodes) > costOf(chosen.nodes) * SMALL_POOL_PREMIUM;
    if (isTooDear || podsOf(smaller.left).length > podsOf(chosen.left).length) {
      restoreChosen();
      break;
    }
    context.applied.add('spot-share');
    chosen = smaller;
  }
  return chosen;
}

/** The pools that would have too large a Spot node, each with the most vCPUs that one may have. */
function oversizedSpot(
  nodes: readonly NewNode[],
  { spotShares, planned }: LaunchContext,
): { poolName: string; vcpus: number; isSmallPool: boolean }[] {
  return [...groupBy(nodes, ({ pool }) => pool.name)].flatMap(([poolName, own]) => {
    const spot = own.map(({ options }) => options[0]).filter(isSpot);
    const shares = spot.length > 0 && spotShares(poolName);
    if (!shares) return [];
    const vcpusOf = (all: readonly NewNode[]): number =>
      sumOf(all, ({ pool, options }) => (pool.name === poolName ? options[0].vcpus : 0));
    const size = shares.vcpus + Math.max(vcpusOf(own), vcpusOf(planned ?? []));
    const limit = shares.limitAt(size);
    if (spot.every(({ vcpus }) => vcpus <= limit)) return [];
    // A size that exists keeps the cached sets few.
    const sizes = own[0]?.pool.all.options.map(({ vcpus }) => (vcpus <= limit ? vcpus : 0)) ?? [];
    return { poolName, vcpus: sizes.reduce((a, b) => Math.max(a, b), 0), isSmallPool: size <= SMALL_POOL_VCPUS };
  });
}

/** Drops the Spot options of more vCPUs. If no other option fits, the smallest that do are kept. */
export function withSpotUpTo(set: OptionSet, vcpus: number | undefined, fits: OptionTest): OptionSet {
  if (vcpus === undefined) return set;
  const upTo = (most: number): OptionSet =>
    set.filter(`spot up to ${most}`, () => (option) => !isSpot(option) || option.vcpus <= most);
  const small = upTo(vcpus);
  if (small.options.some((option) => fits(option) && !option.offering.reservationId)) return small;
  return upTo(
    set.options.reduce(
      (least, option) => (isSpot(option) && fits(option) ? Math.min(least, option.vcpus) : least),
      Infinity,
    ),
  );
}
