import { remember } from '../model/cache.ts';
import type { Requirement } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import type { Choice, Shelf } from './shelf.ts';

/** The first `minValues` that these choices fall short of. A launch into a reservation needs no alternatives. */
export function unmetMinValues(shelf: Shelf, choices: readonly Choice[]): Requirement | undefined {
  if (choices[0]?.offering.reservationId) return undefined;
  return bindingMinValues(shelf).find(({ key, minValues = 0 }) => valuesOf(shelf, choices, key).size < minValues);
}

/** Whether the choices that suit have enough values on one market, as a launch is on one. */
export function canMeetMinValues(
  shelf: Shelf,
  choices: readonly Choice[],
  suits: (choice: Choice) => boolean,
): boolean {
  const wanted = bindingMinValues(shelf);
  if (wanted.length === 0) return true;
  const byMarket = new Map<string, Set<string>[]>();
  return choices.some((choice) => {
    if (!suits(choice)) return false;
    if (choice.offering.reservationId) return true;
    const found = remember(byMarket, choice.offering.capacityType, () => wanted.map(() => new Set()));
    for (const [at, { key }] of wanted.entries()) {
      const value = shelf.labelOf(choice, key);
      if (value !== undefined) found[at]?.add(value);
    }
    return wanted.every(({ minValues = 0 }, at) => (found[at]?.size ?? 0) >= minValues);
  });
}

export function valuesOf(shelf: Shelf, choices: readonly Choice[], key: string): Set<string> {
  return new Set(choices.flatMap((choice) => shelf.labelOf(choice, key) ?? []));
}

/** A fallback is the second capacity type, so that key is exempt. */
function bindingMinValues(shelf: Shelf): Requirement[] {
  return shelf.minValues.filter(({ key }) => key !== LABEL.capacityType);
}
