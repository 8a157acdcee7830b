import { isTrue } from '../model/conditions.ts';
import type { Budget } from '../model/karpenter.ts';
import type { BudgetReason } from '../model/move.ts';
import { timeZoneOf } from '../model/pool-settings.ts';
import { isBudgetActive } from '../model/schedule.ts';
import type { Machine, Pool, Snapshot } from '../snapshot/types.ts';
import type { Blocker } from './blocker.ts';

export const DEFAULT_BUDGET_NODES = '10%';

interface BudgetState {
  /** The lowest budget that applies now. */
  budget: Budget;
  /** What it comes to, in nodes. */
  allowed: number;
  /** Nodes that are leaving or not Ready, whatever the cause. */
  used: number;
}

/** Blocks `nodes` more nodes of the pool from going. */
export function budgetBlocker(
  snapshot: Snapshot,
  pool: Pool,
  reason: BudgetReason,
  nodes: number,
): (Blocker & { kind: 'budget' }) | undefined {
  const { allowed, used, budget } = budgetStateOf(snapshot, pool, reason);
  return used + nodes <= allowed ? undefined : { kind: 'budget', pool: pool.name, reason, allowed, budget };
}

function budgetStateOf(snapshot: Snapshot, pool: Pool, reason: BudgetReason): BudgetState {
  const make = (): BudgetState => {
    const machines = snapshot.machines.filter((each) => each.ours && each.poolName === pool.name && isCounted(each));
    const used = machines.filter(({ phase, node }) => phase === 'leaving' || !isTrue(node, 'Ready')).length;
    const states = (pool.object.spec.disruption?.budgets ?? [{}])
      .filter((budget) => !budget.reasons?.length || budget.reasons.includes(reason))
      .filter((budget) => isBudgetActive(budget, timeZoneOf(pool.object), snapshot.nowMs))
      .map((budget) => ({ used, allowed: nodesOf(budget, machines.length), budget }));
    return states.sort((a, b) => a.allowed - b.allowed)[0] ?? { used, allowed: Infinity, budget: {} };
  };
  return snapshot.cache.getByText(budgetStateOf, snapshot, `${reason}/${pool.name}`, make, Infinity);
}

/** Booting nodes would inflate a percentage, and one that is shutting down has no pods left to disturb. */
function isCounted({ claim }: Machine): boolean {
  return isTrue(claim, 'Initialized') && !isTrue(claim, 'InstanceTerminating');
}

function nodesOf({ nodes = DEFAULT_BUDGET_NODES }: Budget, poolSize: number): number {
  return nodes.endsWith('%') ? Math.ceil((Number.parseInt(nodes, 10) * poolSize) / 100) : Number(nodes);
}
