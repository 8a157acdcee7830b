// A pool at its limit can replace a node only in a lighter pool. Its weight may stand for a commitment that is paid for
// anyway, so it is refilled once its rollout is over.

import { HOUR_MS } from '../model/duration.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import type { Ledger } from '../model/ledger.ts';
import { LABEL } from '../model/names.ts';
import { createdAtMs, needsReplacement } from '../model/pods.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import { isPoolChanging } from '../snapshot/machines.ts';
import { poolNamed } from '../snapshot/pools.ts';
import type { Pool, Snapshot } from '../snapshot/types.ts';
import type { MoveSearch } from './move-search.ts';
import { aimedMove } from './replacements.ts';

const REFILLED_FOR_MS = 24 * HOUR_MS;
const MOST_NODES_TRIED = 8;

/** `claims` are the replacements of a move that removes the candidates. */
export function noteDisplaced(
  ledger: Ledger,
  snapshot: Snapshot,
  candidates: readonly Candidate[],
  claims: readonly NodeClaim[],
): Ledger {
  const lightest = Math.min(
    ...claims.map(({ metadata }) => poolNamed(snapshot, metadata.labels?.[LABEL.nodePool])?.weight ?? 0),
  );
  const entries = candidates.flatMap(({ pool }) =>
    pool.weight > lightest ? [[pool.name, snapshot.nowMs + REFILLED_FOR_MS]] : [],
  );
  return entries.length > 0
    ? { ...ledger, displaced: { ...ledger.displaced, ...Object.fromEntries(entries) } }
    : ledger;
}

/** Proposes at most one move for each pool. `due` names the nodes that are drifted or expired. */
export function proposeReturns(search: MoveSearch, due: ReadonlySet<string>): void {
  for (const name of Object.keys(search.snapshot.ledger.displaced ?? {})) {
    const { snapshot } = search;
    const pool = poolNamed(snapshot, name);
    const isRolling = snapshot.machines.some((machine) => machine.poolName === name && due.has(machine.name));
    if (pool && !isRolling && !isPoolChanging(snapshot, pool)) proposeReturn(search, pool);
  }
}

function proposeReturn(search: MoveSearch, pool: Pool): void {
  // The nodes that took its pods are among the newest.
  const lighter = search
    .candidates()
    .filter((each) => each.pool.weight < pool.weight && each.machine.pods.some(needsReplacement))
    .sort((a, b) => createdAtMs(b.machine.claim) - createdAtMs(a.machine.claim));
  for (const candidate of lighter.slice(0, MOST_NODES_TRIED)) {
    if (!search.mayGoWithoutSaving(candidate)) continue;
    const detail = `its pods fit in NodePool ${pool.name}, which has a higher weight and gave up pods for a rollout`;
    const { proposal } = aimedMove(search, candidate, { detail, toPool: pool.name });
    if (!proposal) continue;
    search.propose(proposal, [candidate]);
    return;
  }
}
