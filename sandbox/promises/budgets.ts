// Promise 3, second half: budgets are never exceeded.

import { NODE_CLAIMS, NODE_POOLS } from '../../functions/adapters/kube/kinds.ts';
import { MINUTE_MS } from '../../shared/model/duration.ts';
import type { NodeClaim, NodePool } from '../../shared/model/karpenter.ts';
import { ANNOTATION } from '../../shared/model/names.ts';
import { isReady } from '../../shared/model/pods.ts';
import { isBudgetActive } from '../../shared/model/schedule.ts';
import type { Check, WorldView } from './check.ts';
import {
  claimsOfPool,
  instanceOfClaim,
  isNotTerminated,
  named,
  nodeOfClaim,
  poolNameOf,
  voluntaryReason,
  workloadPodsOn,
} from './queries.ts';

interface Budget {
  nodes?: string | number;
  reasons?: readonly string[];
  schedule?: string;
  duration?: string;
}

/** A move shows in the cluster at most this long after the planner checked the budgets. */
const COMMIT_MS = MINUTE_MS;

export function budgetsRespected(world: WorldView): Check {
  let removed: { pool: string | undefined; atMs: number }[] = [];

  const reverted = new Set<string | undefined>();

  function check(claim: NodeClaim, reason: string): string[] {
    const pool = named(world, NODE_POOLS, poolNameOf(claim));
    if (!pool) return [];
    const nowMs = world.now();
    removed = removed.filter(({ atMs }) => nowMs - atMs <= COMMIT_MS);
    if (reason === 'Drifted' && !workloadPodsOn(world, nodeOfClaim(world, claim)).every(isReady))
      reverted.add(claim.metadata.uid);
    const claims = claimsOfPool(world, pool.metadata.name);
    const size = claims.length + removed.filter((gone) => gone.pool === poolNameOf(claim)).length;
    const disrupted = claims.filter((other) => {
      const instance = voluntaryReason(other) && instanceOfClaim(world, other);
      return instance && isNotTerminated(instance);
    });
    const budgets: readonly Budget[] = pool.spec.disruption?.budgets ?? [{}];
    return budgets
      .filter((budget) => covers(budget, reason))
      .filter((budget) => isActive(budget, pool, nowMs) && isActive(budget, pool, nowMs - COMMIT_MS))
      .flatMap((budget) => {
        const count = disrupted.filter((other) => covers(budget, voluntaryReason(other) ?? '')).length;
        const nodes = String(budget.nodes ?? '10%');
        const allowed = nodes.endsWith('%') ? Math.ceil((Number.parseInt(nodes, 10) * size) / 100) : Number(nodes);
        // A revert has the budget a second time, for nodes whose pods fail.
        const reverts = disrupted.filter((other) => reverted.has(other.metadata.uid)).length;
        if (count - Math.min(reverts, allowed) <= allowed) return [];
        return [
          `Disrupting ${claim.metadata.name} (${reason}) makes ${count} of the ${size} nodes of NodePool ` +
            `${pool.metadata.name}, above its budget of ${nodes}`,
        ];
      });
  }

  return {
    promise: 3,
    onChange(change): string[] {
      if (change.kind !== NODE_CLAIMS.kind) return [];
      const { before, after } = change as { before?: NodeClaim; after?: NodeClaim };
      if (before && !after) removed.push({ pool: poolNameOf(before), atMs: world.now() });
      const reason = voluntaryReason(after);
      return after && reason && !voluntaryReason(before) ? check(after, reason) : [];
    },
  };
}

function covers(budget: Budget, reason: string): boolean {
  return !budget.reasons?.length || budget.reasons.includes(reason);
}

function isActive(budget: Budget, pool: NodePool, atMs: number): boolean {
  return isBudgetActive(budget, pool.metadata.annotations?.[ANNOTATION.timeZone] ?? 'UTC', atMs);
}
