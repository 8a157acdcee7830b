// A node packed to fit one rare type leaves EC2 nothing to choose from. Such types are kept from the optimiser.

import { remember } from '../model/cache.ts';
import type { Resources } from '../model/resources.ts';
import type { Allowance } from './allowance.ts';
import { type Choice, roomTest, type Shelf, type Size, type Subset } from './shelf.ts';

export const MIN_SPOT_TYPES = 15;

/** The dearest Spot alternative worth offering. The flat allowance is for the smallest nodes, whose prices vary most. */
export function spotCeiling(plannedPrice: number): number {
  return Math.max(2 * plannedPrice, plannedPrice + 0.04);
}

/**
 * The choices that have enough alternatives at least as large: for the pool's `minValues`, and on Spot for
 * `MIN_SPOT_TYPES`. A pod that would have to pay far more for one of these keeps its whole subset.
 */
export function flexibleSubset(shelf: Shelf, subset: Subset, needs: Resources, allowance: Allowance): Subset {
  const hasRoom = roomTest(needs);
  // A reservation may run out, so it says nothing of what the pod would have to pay.
  const suits = (choice: Choice): boolean =>
    hasRoom(choice) && !choice.offering.reservationId && !allowance.broken(shelf.poolName, choice);
  const narrowed = (from: Subset, to: Subset): Subset => {
    if (from === to) return from;
    const [before, after] = [from.choices.find(suits), to.choices.find(suits)];
    const keepsMarket = after?.offering.capacityType === before?.offering.capacityType;
    return before && after && keepsMarket && after.cost <= spotCeiling(before.cost) ? to : from;
  };
  const varied = narrowed(
    subset,
    shelf.filter(subset, 'minValues', () => minValuesTest(shelf, subset)),
  );
  return narrowed(
    varied,
    shelf.filter(varied, 'spot', () => spotTest(subset)),
  );
}

function minValuesTest(shelf: Shelf, { choices }: Subset): (choice: Choice) => boolean {
  if (shelf.minValues.length === 0) return () => true;
  const sizes = [...new Set(choices.map(({ size }) => size))];
  const valuesByKey = shelf.minValues.map(({ key }) => {
    const values = new Map<Size, Set<string | undefined>>();
    for (const choice of choices) remember(values, choice.size, () => new Set()).add(shelf.labelOf(choice, key));
    return values;
  });
  const verdicts = new Map<Size, boolean>();
  return ({ size, offering }) =>
    offering.reservationId !== undefined ||
    remember(verdicts, size, () => {
      const larger = sizes.filter((other) => covers(other, size));
      return shelf.minValues.every(({ minValues = 0 }, at) => {
        const values = new Set<string | undefined>();
        return larger.some((other) => {
          for (const value of valuesByKey[at]?.get(other) ?? []) values.add(value);
          return values.size >= minValues;
        });
      });
    });
}

function spotTest({ choices }: Subset): (choice: Choice) => boolean {
  const cheapest = new Map<string, Choice>();
  for (const choice of choices) if (isSpot(choice)) remember(cheapest, choice.type.name, () => choice);
  const types = [...cheapest.values()];
  const enoughAt = new Map<Size, number>();
  const priceOfEnough = (size: Size): number => {
    let found = 0;
    return (
      types.find((other) => covers(other.size, size) && ++found === MIN_SPOT_TYPES)?.offering.pricePerHour ?? Infinity
    );
  };
  return (choice) =>
    !isSpot(choice) ||
    remember(enoughAt, choice.size, () => priceOfEnough(choice.size)) <= spotCeiling(choice.offering.pricePerHour);
}

export function isSpot({ offering }: Choice): boolean {
  return offering.capacityType === 'spot';
}

function covers({ room: a }: Size, { room: b }: Size): boolean {
  return (a.cpu ?? 0) >= (b.cpu ?? 0) && (a.memory ?? 0) >= (b.memory ?? 0) && (a.pods ?? 0) >= (b.pods ?? 0);
}
