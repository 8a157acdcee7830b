import type { Filter } from '@aws-sdk/client-ec2';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';

export type ClassStatus = NonNullable<EC2NodeClass['status']>;

/** Nodes can launch, though probably not as the user would wish. */
export interface Warning {
  reason: string;
  message: string;
}

/** AWS's definite answer to one of a class's selectors. When AWS gives no answer, the lookup throws. */
export type Resolution<Value> = { found: Value; warning?: Warning } | { reason: string; message: string };

/** What one selector term asks for. All of its parts must match. */
export function filtersOf(
  term: { tags?: Record<string, string> },
  fields: Record<string, string | undefined>,
): Filter[] {
  return [
    ...Object.entries(fields).flatMap(([Name, value]) => (value ? [{ Name, Values: [value] }] : [])),
    ...Object.entries(term.tags ?? {}).map(([key, value]) =>
      value === '*' ? { Name: 'tag-key', Values: [key] } : { Name: `tag:${key}`, Values: [value] },
    ),
  ];
}

export function uniqueById<Item extends { id: string }>(items: readonly Item[]): Item[] {
  return [...new Map(items.map((item) => [item.id, item])).values()];
}
