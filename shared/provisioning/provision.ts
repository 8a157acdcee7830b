// What to buy, in the order of its claim on the limits: static pools' replicas, then real pods, then headroom.

import type { NodeClaim } from '../model/node-claim.ts';
import { packPods } from '../packing/pack.ts';
import type { Packing, PlannedLaunch } from '../packing/types.ts';
import { withClaims } from '../simulation/changes.ts';
import { newClaim, plannedClaimOf } from '../simulation/new-claim.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { planHeadroom } from './buffers/give-way.ts';
import type { Headroom } from './buffers/pack.ts';
import { fillStaticPools } from './static-pools/launches.ts';
import { type Surplus, surplusOf, withSurplus } from './static-pools/surplus.ts';

export interface Capacity {
  /** With the surplus leaving and the new replicas booting. The packing is for this one's demand. */
  snapshot: Snapshot;
  surplus: Surplus[];
  replicas: { claim: NodeClaim; launch: PlannedLaunch }[];
  /** By static pool: why it stays short. */
  obstacles: Map<string, string>;
  /** Of real pods alone. Its launches are those of `headroom` that have any. */
  packing: Packing;
  headroom: Headroom;
}

/** Names for claims that are only shown, and never created. */
export function previewNames(): (prefix: string) => string {
  let serial = 0;
  return (prefix) => `${prefix} (new ${++serial})`;
}

export function provision(given: Snapshot, nameFor: (prefix: string) => string): Capacity {
  const surplus = surplusOf(given);
  const trimmed = withSurplus(
    given,
    surplus.map(({ claim }) => claim),
  );
  const { launches, obstacles } = fillStaticPools(trimmed);
  const replicas = launches.flatMap((launch) =>
    trimmed.pools
      .filter(({ name }) => name === launch.poolName)
      .map((pool) => ({ launch, claim: newClaim(nameFor(pool.name), pool, plannedClaimOf(launch)) })),
  );
  const snapshot = withClaims(
    trimmed,
    replicas.map(({ claim }) => claim),
  );
  const real = packPods(snapshot);
  const headroom = planHeadroom(snapshot, real);
  const packing = { ...real, launches: headroom.launches.filter(({ pods }) => pods.length > 0) };
  return { snapshot, surplus, replicas, obstacles, packing, headroom };
}
