import { remember } from '../model/cache.ts';
import { isTrue } from '../model/conditions.ts';
import type { BudgetReason } from '../model/move.ts';
import type { Budget } from '../model/node-pool.ts';
import { timeZoneOf } from '../model/pool-settings.ts';
import { isBudgetActive } from '../model/schedule.ts';
import type { Machine, Pool, Snapshot } from '../snapshot/types.ts';

const DEFAULT_NODES = '10%';

export interface Allowance {
  /** The lowest budget that applies now, in nodes. */
  allowed: number;
  /** Nodes that are leaving or not Ready, whatever the cause. */
  used: number;
  /** That budget, for people. */
  budget: string;
}

const allowances = new WeakMap<Snapshot, Map<string, Allowance>>();

export function allowanceOf(snapshot: Snapshot, pool: Pool, reason: BudgetReason): Allowance {
  const known = remember(allowances, snapshot, () => new Map());
  return remember(known, `${reason}/${pool.name}`, () => {
    const candidates = snapshot.machines.filter(
      (machine) => machine.ours && machine.poolName === pool.name && counts(machine),
    );
    const used = candidates.filter((machine) => machine.phase === 'leaving' || !isTrue(machine.node, 'Ready')).length;
    const budgets = (pool.object.spec.disruption?.budgets ?? [{}])
      .filter((budget) => !budget.reasons?.length || budget.reasons.includes(reason))
      .filter((budget) => isBudgetActive(budget, timeZoneOf(pool.object), snapshot.nowMs))
      .map((budget) => ({ used, allowed: nodesOf(budget, candidates.length), budget: describe(budget) }));
    return budgets.sort((a, b) => a.allowed - b.allowed)[0] ?? { used, allowed: Infinity, budget: 'none' };
  });
}

/** Booting nodes would inflate a percentage, and one that is shutting down has no pods left to disturb. */
function counts({ claim }: Machine): boolean {
  return isTrue(claim, 'Initialized') && !isTrue(claim, 'InstanceTerminating');
}

function nodesOf({ nodes = DEFAULT_NODES }: Budget, poolSize: number): number {
  return nodes.endsWith('%') ? Math.ceil((Number.parseInt(nodes, 10) * poolSize) / 100) : Number(nodes);
}

function describe({ nodes = DEFAULT_NODES, schedule, duration }: Budget): string {
  return schedule ? `${nodes} for ${duration} from "${schedule}"` : nodes;
}

export function budgetRefusal(snapshot: Snapshot, pool: Pool, reason: BudgetReason, nodes: number): string | undefined {
  const { allowed, used, budget } = allowanceOf(snapshot, pool, reason);
  if (used + nodes <= allowed) return undefined;
  const cause = allowed === 0 ? 'allows no node' : 'is used up';
  return `the disruption budget of NodePool ${pool.name} for ${reason} (${budget}) ${cause}`;
}
