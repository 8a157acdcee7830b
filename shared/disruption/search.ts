import { dueRepairs } from '../guards/repair.ts';
import type { Proposal } from '../model/move.ts';
import type { Packing } from '../packing/types.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { takeUnderutilizedNodes } from './consolidation.ts';
import { takeStaleNodes } from './drift-and-expiry.ts';
import { takeEmptyNodes } from './emptiness.ts';
import { Pass } from './pass.ts';

export interface Kept {
  machine: Machine;
  reasons: string[];
}

export interface Findings {
  proposals: Proposal[];
  /** Every other node of ours. */
  kept: Kept[];
  /** Whether every candidate was examined. */
  isComplete: boolean;
}

/** The moves to start now: empty nodes, then expired and drifted ones, then consolidation. `packing` serves the demand. */
export function searchMoves(snapshot: Snapshot, packing: Packing): Findings {
  const pass = new Pass(snapshot, packing);
  takeEmptyNodes(pass);
  const isComplete = takeUnderutilizedNodes(pass, takeStaleNodes(pass));

  const going = new Set(pass.proposals.flatMap((proposal) => proposal.claims));
  const halts = new Map(
    dueRepairs(snapshot).map(({ machine, message, halted }) => [machine, halted && `${message}, but ${halted}`]),
  );
  const kept = snapshot.machines
    .filter((machine) => machine.ours && !going.has(machine.claim?.metadata.name ?? ''))
    .map((machine) => {
      const halt = halts.get(machine);
      return { machine, reasons: halt ? [halt] : (pass.kept.get(machine.name) ?? [whyUnexamined(snapshot, machine)]) };
    });
  return { proposals: pass.proposals, kept, isComplete };
}

function whyUnexamined(snapshot: Snapshot, { poolName }: Machine): string {
  const pool = snapshot.pools.find(({ name }) => name === poolName);
  if (!pool) return `its NodePool "${poolName}" does not exist`;
  return pool.isValid
    ? 'other nodes were examined first; its turn comes in a later pass'
    : `its NodePool is invalid: ${pool.problems.join('; ')}`;
}
