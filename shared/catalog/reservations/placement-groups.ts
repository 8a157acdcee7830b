import type { InstanceType } from '../../model/catalog.ts';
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

export function isGroupUnresolved(nodeClass: EC2NodeClass): boolean {
  return nodeClass.spec.placementGroupSelector !== undefined && !placementGroupOf(nodeClass);
}

export function suitsGroup(type: InstanceType, nodeClass: EC2NodeClass): boolean {
  const group = placementGroupOf(nodeClass);
  if (!group) return true;
  return (
    type.placementStrategies?.includes(group.strategy) ?? (group.strategy !== 'cluster' || !UNCLUSTERED.test(type.name))
  );
}
