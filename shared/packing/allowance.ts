import { type Count, countsOf } from '../catalog/reservations/counts.ts';
import type { SizedOffering, SizedType } from '../model/catalog.ts';
import { parseResources, type Resources, sumResources } from '../model/resources.ts';
import type { Snapshot } from '../snapshot/types.ts';

export interface Limit {
  /** Undefined for a limit on the whole cluster. */
  poolName?: string;
  resource: string;
  total: number;
  left: number;
  /** Set where it is EC2 that has only so many. `resource` is then the count's name. */
  count?: Count;
}

interface Purchasable {
  type: SizedType;
  offering: SizedOffering;
}

/** What the limits still allow, as a plan spends them. */
export class Allowance {
  readonly limits: Limit[];

  constructor(snapshot: Snapshot) {
    const clusterLimits = parseResources(snapshot.policy.limits);
    const counted = Object.keys(clusterLimits).length > 0 ? snapshot.machines : [];
    const pools = new Set(snapshot.pools.map(({ name }) => name));
    const charges = counted
      .filter(({ ours, poolName }) => ours || pools.has(poolName ?? ''))
      .map(({ limitUsage }) => limitUsage);
    this.limits = [
      ...snapshot.pools.flatMap((pool) => limitsOf(pool.limits, pool.usage, pool.name)),
      ...limitsOf(clusterLimits, sumResources(charges)),
      ...countsOf(snapshot).map((count) => ({
        resource: count.name,
        total: count.total,
        left: Math.max(0, count.left),
        count,
      })),
    ];
  }

  on(poolName: string): Limit[] {
    return this.limits.filter((limit) => (limit.poolName ?? poolName) === poolName);
  }

  /** The limit that one more such node would break. */
  broken(poolName: string, choice: Purchasable): Limit | undefined {
    return this.limits.find((limit) => useOf(limit, poolName, choice) > limit.left);
  }

  spend(poolName: string, limitUsage: Resources): void {
    for (const limit of this.on(poolName)) {
      limit.left -= limitUsage[limit.resource] ?? 0;
      const excludes = limit.count?.excludes;
      if (!excludes || !limitUsage[limit.resource] || limit.left < 0) continue;
      for (const other of this.limits) if (excludes.includes(other.resource)) other.left = Math.min(0, other.left);
    }
  }

  refund(poolName: string, limitUsage: Resources): void {
    for (const limit of this.on(poolName)) limit.left += limitUsage[limit.resource] ?? 0;
  }
}

export function useOf(limit: Limit, poolName: string, { type, offering }: Purchasable): number {
  if (limit.count) return offering.counts?.includes(limit.resource) ? 1 : 0;
  if ((limit.poolName ?? poolName) !== poolName) return 0;
  return limit.resource === 'nodes' ? 1 : (type.capacity[limit.resource] ?? 0);
}

/** A limit that is already exceeded still allows nodes that have none of its resource. */
function limitsOf(limits: Resources, usage: Resources, poolName?: string): Limit[] {
  return Object.entries(limits)
    .sort()
    .map(([resource, total]) => ({ poolName, resource, total, left: Math.max(0, total - (usage[resource] ?? 0)) }));
}
