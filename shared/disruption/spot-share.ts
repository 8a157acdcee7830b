import type { Blocker } from '../guards/blocker.ts';
import { sumOf } from '../model/collections.ts';
import type { PlannedClaim } from '../model/move.ts';
import { ANNOTATION } from '../model/names.ts';
import { possibleOfferingsOf, SMALL_POOL_VCPUS, SpotShares, spotKeyOf, spotSharesOf } from '../packing/spot-shares.ts';
import { usageOf } from '../scheduling/existing-node.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { machinesOf } from '../snapshot/candidates.ts';
import { isPoolChanging } from '../snapshot/machines.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { MoveSearch } from './move-search.ts';
import { aimedMove } from './replacements.ts';
import { maySpreadNow } from './spreading.ts';

/** Pods that fill no more than this fit a small pool, with room for the sizes that nodes come in. */
const FITS_SMALL_POOL = 0.75 * SMALL_POOL_VCPUS;

/** A launch may end a little above the limit, when EC2 picks smaller types for the other nodes. */
const TOLERANCE = 1.2;
const MOST_NODES_TRIED = 4;

/** Refuses a move that would raise a Spot offering's share of its pool to more than the limit, or further above it. */
export function spotShareBlocker(
  snapshot: Snapshot,
  candidates: readonly Candidate[],
  replacements: readonly PlannedClaim[],
): Blocker | undefined {
  for (const pool of new Set(candidates.map((candidate) => candidate.pool.name))) {
    const before = spotSharesOf(snapshot, pool);
    if (before.held.size === 0) continue;
    const after = sharesAfter(snapshot, pool, candidates, replacements);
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

function sharesAfter(
  snapshot: Snapshot,
  pool: string,
  candidates: readonly Candidate[],
  replacements: readonly PlannedClaim[],
): SpotShares {
  const shares = new SpotShares(snapshot, pool, machinesOf(candidates));
  for (const { poolName, offerings } of replacements) if (poolName === pool) shares.add(offerings);
  return shares;
}

/** The vCPUs by which each offering is well above the limit. */
function excessOf({ held, vcpus, maxShare }: SpotShares): Map<string, number> {
  const most = vcpus > SMALL_POOL_VCPUS ? vcpus * maxShare * TOLERANCE : Infinity;
  return new Map([...held].flatMap(([offering, own]) => (own > most ? [[offering, own - most]] : [])));
}

/** A share also grows when other nodes empty or are reclaimed. This proposes at most one move that lowers it. */
export function proposeSmallerShare(search: MoveSearch): void {
  const { snapshot } = search;
  if (!maySpreadNow(snapshot)) return;
  const totalOf = (shares: SpotShares): number => sumOf(excessOf(shares).values(), Number);
  for (const pool of snapshot.pools) {
    const before = spotSharesOf(snapshot, pool.name);
    const excess = excessOf(before);
    if (excess.size === 0 || isPoolChanging(snapshot, pool) || vcpusInUse(snapshot, pool.name) <= FITS_SMALL_POOL)
      continue;
    const offeringOf = ({ machine }: Candidate): string | undefined =>
      possibleOfferingsOf(machine)
        .filter(({ capacityType }) => capacityType === 'spot')
        .map(spotKeyOf)
        .find((key) => excess.has(key));
    const holding = search
      .candidates()
      .filter((each) => each.pool.name === pool.name && offeringOf(each) && search.mayGoWithoutSaving(each));
    for (const candidate of holding.slice(0, MOST_NODES_TRIED)) {
      const detail = `Spot ${offeringOf(candidate)} holds too much of NodePool ${pool.name} (${ANNOTATION.maxSpotShare})`;
      const { proposal } = aimedMove(search, candidate, { detail, spreads: {} });
      if (!proposal || totalOf(sharesAfter(snapshot, pool.name, [candidate], proposal.replacements)) >= totalOf(before))
        continue;
      search.propose(proposal, [candidate]);
      return;
    }
  }
}

/** Each node counts by the larger of its shares of CPU and memory that pods request. */
function vcpusInUse({ machines, cache }: Snapshot, pool: string): number {
  return sumOf(machines, ({ poolName, pods, limitUsage: { cpu = 0, memory = 0 } }) => {
    if (poolName !== pool || memory === 0) return 0;
    const { used } = usageOf(pods, cache);
    return Math.max(used.cpu ?? 0, (cpu * (used.memory ?? 0)) / memory) / 1000;
  });
}
