// What Dovetail resolves for a class beyond Karpenter's fields. Karpenter's CRD would prune a field of our own, and
// writing an annotation takes the right to edit user data, so it is JSON in the message of a condition.
import * as z from 'zod/mini';
import { conditionOf } from '../../model/conditions.ts';
import type { EC2NodeClass } from '../../model/karpenter.ts';
import { parseJson } from '../../model/stored.ts';

export const CAPACITY_CONDITION = 'CapacityCounted';

const count = z.int().check(z.minimum(0));

const record = z.object({
  version: z.literal(1),
  /** By ID: its free instances, and those that this cluster's nodes use. */
  reservations: z.optional(z.record(z.string(), count)),
  placementGroup: z.optional(
    z.object({
      id: z.string(),
      name: z.string(),
      strategy: z.string(),
      partitionCount: z.optional(z.int().check(z.minimum(1), z.maximum(7))),
      spreadLevel: z.optional(z.string()),
      /** By zone: its instances that are not this cluster's nodes. */
      otherInstances: z.optional(z.record(z.string(), count)),
    }),
  ),
});

export type ClassCapacity = z.infer<typeof record>;

/** Undefined when it is absent or damaged, until the class is next resolved. */
export function classCapacityOf(nodeClass: EC2NodeClass): ClassCapacity | undefined {
  const text = conditionOf(nodeClass, CAPACITY_CONDITION)?.message;
  return text === undefined ? undefined : record.safeParse(parseJson(text)).data;
}
