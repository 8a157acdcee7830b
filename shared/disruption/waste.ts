import { remember } from '../model/cache.ts';
import type { SizedType } from '../model/catalog.ts';
import { usedBy } from '../scheduling/existing-node.ts';
import type { Candidate } from '../snapshot/candidates.ts';

/** By resource, the price of one unit of it on each type. */
const unitPrices = new WeakMap<readonly SizedType[], Map<string, Float64Array>>();

/** Its price, less that of the share of the best-suited type that its pods would fill. It only orders the search. */
export function wasteOf({ machine, pool: { types } }: Candidate): number {
  const known = remember(unitPrices, types, () => new Map());
  const shares = new Float64Array(types.length);
  for (const [name, amount] of Object.entries(usedBy(machine.pods))) {
    if (amount <= 0) continue;
    const prices = remember(known, name, () => Float64Array.from(types, (type) => unitPriceOf(type, name)));
    for (let at = 0; at < shares.length; at++) shares[at] = Math.max(shares[at] ?? 0, amount * (prices[at] ?? 0));
  }
  let fair = machine.pricePerHour;
  for (let at = 0; at < shares.length; at++) fair = Math.min(fair, shares[at] ?? fair);
  return machine.pricePerHour - fair;
}

function unitPriceOf({ offerings, allocatable }: SizedType, resource: string): number {
  const room = allocatable[resource];
  return room ? Math.min(...offerings.map(({ pricePerHour }) => pricePerHour)) / room : Infinity;
}
