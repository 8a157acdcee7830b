import type { Blocker } from '../guards/blocker.ts';
import { sumOf } from '../model/collections.ts';
import type { PlannedClaim } from '../model/move.ts';
import { SMALL_POOL_VCPUS, SpotShares, spotSharesOf } from '../packing/spot-shares.ts';
import { usageOf } from '../scheduling/existing-node.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';

/** Pods that fill no more than this fit a small pool, with room for the sizes that nodes come in. */
const FITS_SMALL_POOL = 0.75 * SMALL_POOL_VCPUS;

/** Refuses a move that would raise a Spot offering's share of its pool to more than the limit, or further above it. */
export function spotShareBlocker(
  snapshot: Snapshot,
  candidates: readonly Candidate[],
  replacements: readonly PlannedClaim[],
): Blocker | undefined {
  const leaving = candidates.map(({ machine }) => machine);
  for (const pool of new Set(candidates.map((candidate) => candidate.pool.name))) {
    const before = spotSharesOf(snapshot, pool);
    if (before.held.size === 0) continue;
    const after = new SpotShares(snapshot, pool, leaving);
    for (const { poolName, offerings } of replacements) if (poolName === pool) after.add(offerings);
    if (after.vcpus <= SMALL_POOL_VCPUS) continue;
    // The largest share is the most that one reclaim takes, and a move that leaves it as it was does no harm.
    const most = Math.max(after.maxShare, Math.max(...before.held.values()) / before.vcpus);
    const [offering] = [...after.held].find(([, vcpus]) => vcpus / after.vcpus > most) ?? [];
    // Nodes go one at a time, so the way down to a small pool leads through larger shares.
    if (offering && vcpusInUse(snapshot, pool) > FITS_SMALL_POOL)
      return { kind: 'spot-share', pool, offering, percent: 100 * after.maxShare };
  }
  return undefined;
}

/** Each node counts by the larger of its shares of CPU and memory that pods request. */
function vcpusInUse({ machines, cache }: Snapshot, pool: string): number {
  return sumOf(machines, ({ poolName, pods, limitUsage: { cpu = 0, memory = 0 } }) => {
    if (poolName !== pool || memory === 0) return 0;
    const { used } = usageOf(pods, cache);
    return Math.max(used.cpu ?? 0, (cpu * (used.memory ?? 0)) / memory) / 1000;
  });
}
