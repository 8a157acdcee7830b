import { distance } from 'fastest-levenshtein';
import { withAliases } from '../catalog/labels.ts';
import type { Requirement } from '../model/kube.ts';
import type { Pool } from '../snapshot/types.ts';
import { valuesOf } from './min-values.ts';
import type { PoolOfferings } from './pool-offerings.ts';

const MAX_EDITS = 3;

/** What a requirement that nothing meets may have been meant to say, as "key" or "key=value". */
export function nearMiss(wanted: Requirement, nodePool: Pool, pool: PoolOfferings): string | undefined {
  const { key, operator, values = [] } = wanted;
  if (operator === 'NotIn' || operator === 'DoesNotExist') return undefined;
  const open = nodePool.requirements.filter((requirement) => requirement.key === key && requirement.operator === 'In');
  const offered = new Set([
    ...valuesOf(pool.all.options, key),
    ...open.flatMap((requirement) => requirement.values ?? []),
  ]);
  if (offered.size === 0) return nearestKey(key, nodePool, pool);
  if (operator !== 'In' || values.some((value) => offered.has(value))) return undefined;
  const [value] = values.flatMap((each) => nearest(each, [...offered]) ?? []);
  return value && `${key}=${value}`;
}

function nearestKey(key: string, nodePool: Pool, pool: PoolOfferings): string | undefined {
  const keys = new Set([...Object.keys(pool.labels), ...nodePool.requirements.map((requirement) => requirement.key)]);
  for (const { labels, offerings } of nodePool.types)
    for (const name of Object.keys(withAliases({ ...labels, ...offerings[0]?.labels }))) keys.add(name);
  keys.delete(key);
  // The prefix is the part that people get wrong or leave out.
  const unprefixed = (name: string): string | undefined => name.split('/').at(-1);
  return nearest(key, [...keys]) ?? [...keys].find((name) => unprefixed(name) === unprefixed(key));
}

/** A short word must be nearly right: "a" is no misspelling of "b". */
function nearest(word: string, candidates: string[]): string | undefined {
  const allowed = Math.min(MAX_EDITS, Math.floor(word.length / 3));
  return candidates
    .sort()
    .map((candidate) => ({ candidate, edits: distance(word.toLowerCase(), candidate.toLowerCase()) }))
    .filter(({ edits }) => edits <= allowed)
    .sort((a, b) => a.edits - b.edits)[0]?.candidate;
}
