// Offerings in placement groups.

import type { InstanceType, Offering } from '../../model/catalog.ts';
import type { EC2NodeClass } from '../../model/karpenter.ts';
import { type ClassCapacity, classCapacityOf } from './record.ts';

export type PlacementGroup = NonNullable<ClassCapacity['placementGroup']>;

export const PLACEMENT_LABEL = {
  id: 'karpenter.k8s.aws/placement-group-id',
  partition: 'karpenter.k8s.aws/placement-group-partition',
} as const;

/** What EC2's guide rules out of cluster groups: burstable and flex types, Macs and most of the oldest generations. */
const UNCLUSTERED = /^(t\d|mac|m[1-3]\.|c1\.|[a-z0-9]+-flex\.)/;

/** The record may lag behind a selector that has just been removed. */
export function placementGroupOf(nodeClass: EC2NodeClass): PlacementGroup | undefined {
  return nodeClass.spec.placementGroupSelector && classCapacityOf(nodeClass)?.placementGroup;
}

export function suitsGroup(type: InstanceType, group: PlacementGroup | undefined): boolean {
  if (!group) return true;
  return (
    type.placementStrategies?.includes(group.strategy) ?? (group.strategy !== 'cluster' || !UNCLUSTERED.test(type.name))
  );
}

/** Each partition is an offering of its own, so that pods can select one, or spread over them. */
export function placedOfferings(
  offerings: readonly Offering[],
  group: PlacementGroup | undefined,
): readonly Offering[] {
  if (!group) return offerings;
  const placed = offerings.map((offering) => ({ ...offering, placementGroupId: group.id }));
  if (group.strategy !== 'partition') return placed;
  const partitions = Array.from({ length: group.partitionCount ?? 1 }, (_, at) => at + 1);
  return placed.flatMap((offering) => partitions.map((partition) => ({ ...offering, partition })));
}
