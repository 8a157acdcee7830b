import type { Model, Type } from './model.ts';

/** Up to this many pairs of a shape and a type, every type is worth a look. */
const MOST_PAIRS = 100_000;
/** Types whose room falls in the same band in every dimension are similar. Each band is this much above the last. */
const BAND = 1.5;

/**
 * The types that a greedy pass tries. In a large problem, a type is left out for a similar one that suits the same pods
 * and is better value. Each pattern still goes to the cheapest of all the types that hold it.
 */
export function trialTypesOf({ shapes, types }: Model, markupOf: (type: Type) => number): readonly Type[] {
  if (shapes.length * types.length <= MOST_PAIRS) return types;
  const suitabilities = [...new Set(shapes.map(({ fits }) => fits))];
  const bands = new Map<string, Type[]>();
  for (const type of types.toSorted((a, b) => markupOf(a) - markupOf(b))) {
    const band = [...type.capacity, ...type.limitUse].map((room) => Math.floor(Math.log(room) / Math.log(BAND))).join();
    const similar = bands.get(band) ?? [];
    const covers = (other: Type): boolean => suitabilities.every((fits) => fits[other.id] || !fits[type.id]);
    if (!similar.some(covers)) bands.set(band, [...similar, type]);
  }
  const kept = new Set([...bands.values()].flat());
  return types.filter((type) => kept.has(type));
}
