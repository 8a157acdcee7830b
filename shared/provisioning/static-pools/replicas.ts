// How many nodes a static pool has, against how many it should.

import { isTrue } from '../../model/conditions.ts';
import { claimNameOf } from '../../snapshot/machines.ts';
import type { Machine, Pool, Snapshot } from '../../snapshot/types.ts';

/** The pool's nodes of ours that are not on their way out, booting ones included. */
export function stayingIn({ machines }: Snapshot, pool: Pool): Machine[] {
  return machines.filter(({ ours, poolName, phase }) => ours && poolName === pool.name && phase !== 'leaving');
}

/** Above zero, the pool has nodes to give up. */
export function excessOf(snapshot: Snapshot, pool: Pool): number {
  return stayingIn(snapshot, pool).length - (pool.replicas ?? 0);
}

/** How many nodes to launch. A Ready node that has lost its claim still fills a place, as it will get one back. */
export function shortfallOf(snapshot: Snapshot, pool: Pool): number {
  const unclaimed = snapshot.machines.filter(
    ({ ours, poolName, node, phase }) =>
      !ours && poolName === pool.name && phase !== 'leaving' && isTrue(node, 'Ready'),
  );
  return Math.max(0, -excessOf(snapshot, pool) - unclaimed.length - mayComeBack(snapshot, pool));
}

/** Nodes whose moves have no replacement and can still be cancelled. Filling their places would overshoot. */
function mayComeBack(snapshot: Snapshot, pool: Pool): number {
  const staying = new Set(stayingIn(snapshot, pool).map(claimNameOf));
  const unreplaced = snapshot.ledger.moves
    .filter(({ stage, replacements }) => stage !== 'draining' && !replacements.some((name) => staying.has(name)))
    .flatMap(({ claims }) => claims);
  return snapshot.machines.filter(
    (machine) => machine.poolName === pool.name && unreplaced.includes(claimNameOf(machine)),
  ).length;
}
