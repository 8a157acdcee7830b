import type { Patch } from '../../functions/adapters/kube/client.ts';
import { timestamp } from '../../shared/model/duration.ts';
import type { Condition, Node, Pod } from '../../shared/model/kube.ts';

/** Sets conditions by type and leaves the others as they are. One whose status stays keeps its transition time. */
export function setConditions(current: readonly Condition[] = [], changes: Condition[], nowMs: number): Condition[] {
  const byType = new Map(current.map((condition) => [condition.type, condition]));
  for (const change of changes) {
    const before = byType.get(change.type);
    const since = before?.status === change.status ? before.lastTransitionTime : undefined;
    byType.set(change.type, { ...change, lastTransitionTime: since ?? timestamp(nowMs) });
  }
  return [...byType.values()];
}

export function conditionPatch({ status }: Pod | Node, condition: Condition, nowMs: number): Patch {
  return { status: { conditions: setConditions(status?.conditions, [condition], nowMs) } };
}
