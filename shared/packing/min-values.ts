import { remember } from '../model/cache.ts';
import type { Requirement } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import type { OptionSet, OptionTest } from './option-set.ts';
import type { NodeOption, PoolOfferings } from './pool-offerings.ts';

/** The first `minValues` that these options fall short of. A launch into a reservation needs no alternatives. */
export function unmetMinValues(pool: PoolOfferings, options: readonly NodeOption[]): Requirement | undefined {
  if (options[0]?.offering.reservationId) return undefined;
  return enforcedMinValues(pool).find(({ key, minValues = 0 }) => valuesOf(options, key).size < minValues);
}

/** Whether the options that fit have enough values within one capacity type, as a launch has only one. */
export function canMeetMinValues({ pool, options }: OptionSet, fits: OptionTest): boolean {
  const wanted = enforcedMinValues(pool);
  if (wanted.length === 0) return true;
  const byCapacityType = new Map<string, Set<string>[]>();
  return options.some((option) => {
    if (!fits(option)) return false;
    if (option.offering.reservationId) return true;
    const found = remember(byCapacityType, option.offering.capacityType, () => wanted.map(() => new Set()));
    for (const [at, { key }] of wanted.entries()) {
      const value = option.labelOf(key);
      if (value !== undefined) found[at]?.add(value);
    }
    return wanted.every(({ minValues = 0 }, at) => (found[at]?.size ?? 0) >= minValues);
  });
}

export function valuesOf(options: readonly NodeOption[], key: string): Set<string> {
  return new Set(options.flatMap((option) => option.labelOf(key) ?? []));
}

/** A fallback is the second capacity type, so that key is exempt. */
function enforcedMinValues(pool: PoolOfferings): Requirement[] {
  return pool.minValues.filter(({ key }) => key !== LABEL.capacityType);
}
