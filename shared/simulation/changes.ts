import { remember } from '../model/cache.ts';
import type { Move, Proposal } from '../model/move.ts';
import type { NodeClaim } from '../model/node-claim.ts';
import { needsReplacement } from '../model/pods.ts';
import { sumResources } from '../model/resources.ts';
import { byKey } from '../snapshot/build.ts';
import { buildMachines, withDisruptedTaint } from '../snapshot/machines.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { newClaim } from './new-claim.ts';

/** A proposal with names for itself and its replacements. */
export interface Commitment {
  move: Move;
  claims: NodeClaim[];
}

/** Gives undefined when a replacement's pool cannot launch. */
export function commitmentOf(
  snapshot: Snapshot,
  proposal: Proposal,
  nameFor: (prefix: string) => string,
): Commitment | undefined {
  const subject = proposal.claims.length > 1 ? `${proposal.claims.length}-nodes` : proposal.claims[0];
  const id = nameFor(`${proposal.reason.toLowerCase()}-${subject}`.replaceAll('.', '-'));
  const claims = proposal.replacements.flatMap((purchase) => {
    const pool = snapshot.pools.find(({ name }) => name === purchase.poolName);
    return pool?.problems.length === 0 ? [newClaim(nameFor(pool.name), pool, purchase, id)] : [];
  });
  if (claims.length < proposal.replacements.length) return undefined;
  const replacements = claims.map((claim) => claim.metadata.name);
  return { move: { ...proposal, id, replacements, stage: 'checking', startedAtMs: snapshot.nowMs }, claims };
}

/** The snapshot once these claims exist. It shares its objects with the original, and so the work cached on them. */
export function withClaims(snapshot: Snapshot, nodeClaims: NodeClaim[]): Snapshot {
  if (nodeClaims.length === 0) return snapshot;
  const added = buildMachines({
    ...snapshot,
    ledger: { ...snapshot.ledger, intents: [] },
    objects: { ...snapshot.objects, nodeClaims, nodes: [], pods: [] },
  });
  const pools = snapshot.pools.map((pool) => {
    const charges = added.filter((machine) => machine.poolName === pool.name).map((machine) => machine.charge);
    return { ...pool, usage: sumResources([pool.usage, ...charges]) };
  });
  return { ...snapshot, pools, machines: [...snapshot.machines, ...added] };
}

const claimPositions = new WeakMap<readonly Machine[], Map<string | undefined, number>>();

function positionsOf(machines: readonly Machine[]): Map<string | undefined, number> {
  return new Map(machines.map(({ claim }, at) => [claim?.metadata.name, at]));
}

/** The snapshot once the named claims are leaving. */
export function withLeaving(snapshot: Snapshot, claimNames: readonly string[]): Snapshot {
  const machines = [...snapshot.machines];
  const positions = remember(claimPositions, snapshot.machines, () => positionsOf(snapshot.machines));
  const going = claimNames.flatMap((name) => {
    const at = positions.get(name) ?? machines.length;
    const machine = machines[at];
    if (!machine || machine.phase === 'leaving') return [];
    machines[at] = { ...machine, phase: 'leaving', taints: withDisruptedTaint(machine.taints) };
    return machine;
  });
  return {
    ...snapshot,
    machines,
    demand: byKey([...snapshot.demand, ...going.flatMap(({ pods }) => pods.filter(needsReplacement))]),
  };
}

export function withMove(snapshot: Snapshot, { move, claims }: Commitment): Snapshot {
  const ledger = { ...snapshot.ledger, moves: [...snapshot.ledger.moves, move] };
  return withClaims(withLeaving({ ...snapshot, ledger }, move.claims), claims);
}
