import { closest, distance } from 'fastest-levenshtein';

/** `; did you mean "x"?` when a known word differs only by a typo, and nothing otherwise. */
export function didYouMean(word: string, known: Iterable<string>): string {
  const byLowerCase = new Map([...known].map((candidate) => [candidate.toLowerCase(), candidate]));
  if (byLowerCase.size === 0) return '';
  const lower = word.toLowerCase();
  const nearest = closest(lower, [...byLowerCase.keys()]);
  const tolerance = Math.min(5, Math.ceil(word.length / 3));
  return distance(lower, nearest) <= tolerance ? `; did you mean "${byLowerCase.get(nearest)}"?` : '';
}
