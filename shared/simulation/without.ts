import { groupBy } from '../model/collections.ts';
import { sumResources } from '../model/resources.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';

/** The snapshot once these machines are gone, and no longer count against any limit. */
export function withoutMachines(snapshot: Snapshot, gone: readonly Machine[]): Snapshot {
  const names = new Set(gone.map(({ name }) => name));
  const machines = snapshot.machines.filter(({ name }) => !names.has(name));
  const byPool = groupBy(machines, ({ poolName }) => poolName);
  const pools = snapshot.pools.map((pool) => ({
    ...pool,
    usage: sumResources((byPool.get(pool.name) ?? []).map(({ charge }) => charge)),
  }));
  return { ...snapshot, machines, pools };
}
