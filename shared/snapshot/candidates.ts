import type { Machine, Pool, Snapshot } from './types.ts';

/** A node of ours in a valid pool. */
export interface Member {
  machine: Machine;
  pool: Pool;
  /** The claim's name. */
  name: string;
}

export function memberOf(snapshot: Snapshot, machine: Machine): Member | undefined {
  const pool = snapshot.pools.find(({ name }) => name === machine.poolName);
  return machine.ours && machine.claim && pool?.isValid
    ? { machine, pool, name: machine.claim.metadata.name }
    : undefined;
}

export function membersOf(snapshot: Snapshot, claimNames: readonly string[]): Member[] {
  return snapshot.machines.flatMap((machine) =>
    claimNames.includes(machine.claim?.metadata.name ?? '') ? (memberOf(snapshot, machine) ?? []) : [],
  );
}
