// A static pool replaces a stale node one for one, whether or not it has pods.

import type { PlannedClaim, Proposal } from '../../model/move.ts';
import { withLeaving } from '../../simulation/changes.ts';
import { plannedClaimOf } from '../../simulation/new-claim.ts';
import { withoutMachines } from '../../simulation/without.ts';
import type { Candidate } from '../../snapshot/candidates.ts';
import type { Snapshot } from '../../snapshot/types.ts';
import { launchReplicas } from './launches.ts';
import { excessOf, isAtRest, isStatic } from './replicas.ts';

/**
 * The node's successor in its pool, or the reason why the node must wait. There is none when only the node's own share
 * of a limit stands in the way: it then goes first, and the pool fills its place afterwards.
 */
export function staticSuccessor(snapshot: Snapshot, { machine, pool, name }: Candidate): PlannedClaim[] | string {
  if (excessOf(snapshot, pool) > 0) return `NodePool ${pool.name} is scaling down`;
  const leaving = withLeaving({ ...snapshot, demand: [] }, [name]);
  const { launches, obstacle } = launchReplicas(leaving, pool.name, 1);
  if (launches.length > 0) return launches.map(plannedClaimOf);

  const mayGoFirst =
    isAtRest(snapshot, pool) &&
    // A pool that is failing, or short of capacity, would bring no successor at all.
    !snapshot.ledger.poolBackoffs[pool.name] &&
    launchReplicas(withoutMachines({ ...snapshot, demand: [] }, [machine]), pool.name, 1).launches.length > 0;
  return mayGoFirst ? [] : `its replacement cannot be launched: ${obstacle}`;
}

/** Why a proposal that was sound when it was weighed would now upset a static pool's count. */
export function countRefusal(snapshot: Snapshot, { replacements }: Proposal, { pool }: Candidate): string | undefined {
  if (!isStatic(pool)) return undefined;
  if (excessOf(snapshot, pool) > 0) return `NodePool ${pool.name} is scaling down`;
  const goesFirst = !replacements.some(({ poolName }) => poolName === pool.name);
  return goesFirst && !isAtRest(snapshot, pool) ? `NodePool ${pool.name} is already short of a node` : undefined;
}
