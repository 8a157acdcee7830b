// A node packed to fit one rare type leaves EC2 nothing to choose from. Such types are kept from the optimiser.

import { remember } from '../model/cache.ts';
import type { Resources } from '../model/resources.ts';
import type { Limits } from './limits.ts';
import type { OptionSet, OptionTest } from './option-set.ts';
import { isSpot, type NodeOption, type NodeSize } from './pool-offerings.ts';

export const MIN_SPOT_TYPES = 15;

/** The most expensive Spot alternative worth offering. The fixed margin is for small nodes, whose prices vary most. */
export function spotCeiling(plannedPrice: number): number {
  return Math.max(2 * plannedPrice, plannedPrice + 0.04);
}

/**
 * The options that have enough alternatives at least as large: for the pool's `minValues`, and on Spot for
 * `MIN_SPOT_TYPES`. A pod that would have to pay far more for one of these keeps the whole set.
 */
export function flexibleOptions(set: OptionSet, needs: Resources, limits: Limits): OptionSet {
  const fits = limits.fitTest(needs);
  // A reservation may run out, so it says nothing of what the pod would have to pay.
  const suits: OptionTest = (option) => fits(option) && !option.offering.reservationId;
  const narrowed = (from: OptionSet, to: OptionSet): OptionSet => {
    if (from === to) return from;
    const [before, after] = [from.options.find(suits), to.options.find(suits)];
    const keepsCapacityType = after?.offering.capacityType === before?.offering.capacityType;
    return before && after && keepsCapacityType && after.cost <= spotCeiling(before.cost) ? to : from;
  };
  const forMinValues = set.filter('minValues', () => minValuesTest(set));
  const varied = narrowed(set, forMinValues);
  const forSpot = varied.filter('spot', () => spotTest(set));
  return narrowed(varied, forSpot);
}

function minValuesTest({ pool, options }: OptionSet): OptionTest {
  if (pool.minValues.length === 0) return () => true;
  const sizes = [...new Set(options.map(({ size }) => size))];
  const valuesByKey = pool.minValues.map(({ key }) => {
    const values = new Map<NodeSize, Set<string | undefined>>();
    for (const option of options) remember(values, option.size, () => new Set()).add(option.labelOf(key));
    return values;
  });
  const answers = new Map<NodeSize, boolean>();
  return ({ size, offering }) =>
    offering.reservationId !== undefined ||
    remember(answers, size, () => {
      const larger = sizes.filter((other) => covers(other, size));
      return pool.minValues.every(({ minValues = 0 }, at) => {
        const values = new Set<string | undefined>();
        return larger.some((other) => {
          for (const value of valuesByKey[at]?.get(other) ?? []) values.add(value);
          return values.size >= minValues;
        });
      });
    });
}

function spotTest({ options }: OptionSet): OptionTest {
  const cheapest = new Map<string, NodeOption>();
  for (const option of options) if (isSpot(option)) remember(cheapest, option.type.name, () => option);
  const types = [...cheapest.values()];
  const enoughAt = new Map<NodeSize, number>();
  const priceOfEnough = (size: NodeSize): number => {
    let found = 0;
    return types.find((other) => covers(other.size, size) && ++found === MIN_SPOT_TYPES)?.price ?? Infinity;
  };
  return (option) =>
    !isSpot(option) || remember(enoughAt, option.size, () => priceOfEnough(option.size)) <= spotCeiling(option.price);
}

function covers({ room: a }: NodeSize, { room: b }: NodeSize): boolean {
  return (a.cpu ?? 0) >= (b.cpu ?? 0) && (a.memory ?? 0) >= (b.memory ?? 0) && (a.pods ?? 0) >= (b.pods ?? 0);
}
