import { orderOf } from '../../model/claim-records.ts';
import { conditionOf } from '../../model/conditions.ts';
import { MINUTE_MS } from '../../model/duration.ts';
import type { NodeClaim } from '../../model/node-claim.ts';

/** For each stage of a launch, as Karpenter allows for registration. */
export const STAGE_TIMEOUT_MS = 15 * MINUTE_MS;
/** How long an initialized node is held for pods that wait on other nodes, or on a drain. */
const PATIENCE_MS = { launch: 5 * MINUTE_MS, replacement: 30 * MINUTE_MS };

/** When a held node goes to the scheduler, seated or not. No round of seating that begins later binds to it. */
export function bindingDeadlineMs(claim: NodeClaim): number {
  const reachedAtMs = (stage: string): number | undefined => {
    const condition = conditionOf(claim, stage);
    return condition?.status === 'True' ? Date.parse(condition.lastTransitionTime ?? '') || undefined : undefined;
  };
  const initializedAtMs = reachedAtMs('Initialized');
  return initializedAtMs === undefined
    ? (reachedAtMs('Registered') ?? Infinity) + STAGE_TIMEOUT_MS
    : initializedAtMs + PATIENCE_MS[orderOf(claim)?.move ? 'replacement' : 'launch'];
}
