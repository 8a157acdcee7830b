/** Up to `most` items from `start` on, wrapping round. A start that varies gives every item its turn over several passes. */
export function sampleFrom<T>(items: readonly T[], most: number, start: () => number): readonly T[] {
  if (items.length <= most) return items;
  const first = start();
  return [...items.slice(first), ...items.slice(0, first)].slice(0, most);
}
