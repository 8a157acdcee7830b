// Excess on nodes of ours that no guard holds. The search for moves says whether it can be had.

import { type Findings, searchMoves } from '../disruption/search.ts';
import { PdbTally } from '../guards/pdbs.ts';
import { groupBy, sumOf } from '../model/collections.ts';
import { minSavingOf } from '../model/pool-settings.ts';
import { packPods } from '../packing/pack.ts';
import type { Machine, Pool, Snapshot } from '../snapshot/types.ts';
import { pdbNamedIn } from './causes.ts';
import type { Share } from './split.ts';
import type { Cause } from './types.ts';

const NO_GAIN = /less than the minimum|nothing cheaper/;
const BY_RULE = /Spot|Balanced|minValues|nowhere to go/;
const UNEXAMINED = /later pass/;
const MOST_SEARCHED = 100;

/**
 * "No move saves enough" is believed only as far as the minimum saving reaches. If it could explain any amount, a
 * planner that miscounts would also excuse itself.
 */
export function judge(whole: Snapshot, shares: readonly Share[]): Share[] {
  if (!shares.some(({ perHour }) => perHour > 0)) return [...shares];
  const snapshot = sampled(whole, shares);
  const findings = search(snapshot);
  const isStalled = touches(findings, shares);
  const reasons = new Map(findings.kept.map(({ machine, reasons: [reason] }) => [machine.claim, reason]));
  const judged: Share[] = [];
  const fruitless: Share[] = [];
  for (const share of shares) {
    const detail = reasons.get(share.unit.claim);
    const isUnexamined = detail === undefined || UNEXAMINED.test(detail);
    const subject = share.unit.group;
    if (isUnexamined ? !isStalled : NO_GAIN.test(detail)) fruitless.push(share);
    // A budget that only the proposed moves would use up holds nothing yet.
    else if (detail && !isStalled)
      judged.push({ ...share, hold: { cause: BY_RULE.test(detail) ? 'policy' : 'waiting', subject, detail } });
    else
      judged.push({ ...share, hold: unexplained(subject, 'consolidation has moves to make, and is not making them') });
  }
  const limitOn = limitFinder(snapshot);
  for (const [subject, own] of groupBy(fruitless, ({ unit }) => unit.group)) {
    const pool = snapshot.pools.find(({ name }) => name === subject);
    const minimum = sumOf(own, ({ unit }) => (pool ? minSavingOf(pool.object, unit.pricePerHour ?? 0) : 0));
    const small = Math.min(1, minimum / sumOf(own, ({ perHour }) => perHour)) || 0;
    const below: Cause = {
      cause: 'below-minimum-saving',
      subject,
      detail: 'no move would save as much as the minimum',
    };
    judged.push(...own.map((share) => ({ ...share, hold: below, perHour: share.perHour * small })));
    if (small === 1) continue;
    const hold =
      (isStalled ? undefined : limitOn(subject, own)) ??
      unexplained(subject, 'a fresh plan is cheaper, and consolidation finds no move towards it');
    judged.push(...own.map((share) => ({ ...share, hold, perHour: share.perHour * (1 - small) })));
  }
  return judged;
}

export function unexplained(subject: string, detail: string): Cause {
  return { cause: 'unexplained', subject, detail };
}

/** Finds the budget or PDB that lets each node go alone, but not the several that a saving takes. */
function limitFinder(snapshot: Snapshot): (pool: string, own: readonly Share[]) => Cause | undefined {
  const loose = { ...snapshot, pools: snapshot.pools.map(withoutBudgets) };
  let unbudgeted: Findings | undefined;
  let unguarded: Findings | undefined;
  return (subject, own) => {
    unbudgeted ??= search(loose);
    if (touches(unbudgeted, own))
      return { cause: 'budget', subject, detail: 'the saving needs more nodes to go at once than the budget allows' };
    if (snapshot.objects.podDisruptionBudgets.length === 0) return undefined;
    unguarded ??= search({ ...loose, objects: { ...loose.objects, podDisruptionBudgets: [] } });
    const names = new Set(own.map(({ unit }) => unit.claim?.metadata.name));
    return unguarded.proposals
      .filter(({ claims }) => claims.some((name) => names.has(name)))
      .map(({ claims }) => pdbAgainst(snapshot, claims))
      .find(Boolean);
  };
}

function pdbAgainst(snapshot: Snapshot, claims: readonly string[]): Cause | undefined {
  const tally = new PdbTally(snapshot);
  for (const machine of snapshot.machines.filter(({ claim }) => claims.includes(claim?.metadata.name ?? ''))) {
    const refusal = tally.refusal(machine);
    if (refusal)
      return {
        cause: 'pdb',
        subject: pdbNamedIn(refusal),
        detail: 'the saving needs more nodes to go at once than the PDB allows',
      };
    tally.spend(machine);
  }
  return undefined;
}

/** A search slows down with every node that pods could go to. In a large cluster the most wasteful nodes stand for all. */
function sampled(snapshot: Snapshot, shares: readonly Share[]): Snapshot {
  if (snapshot.machines.length <= MOST_SEARCHED) return snapshot;
  const dearest = shares.toSorted((a, b) => b.perHour - a.perHour).slice(0, MOST_SEARCHED);
  const claims = new Set(dearest.map(({ unit }) => unit.claim));
  // The others stay in view, closed, as their pods count in spreads and affinities.
  const machines = snapshot.machines.map(
    (machine): Machine =>
      claims.has(machine.claim) ? machine : { ...machine, ours: false, phase: 'unusable', seats: [] },
  );
  return { ...snapshot, machines, demand: [] };
}

function search(snapshot: Snapshot): Findings {
  return searchMoves(snapshot, packPods(snapshot, { effort: 0.1 }));
}

function touches({ proposals }: Findings, shares: readonly Share[]): boolean {
  const going = new Set(proposals.flatMap(({ claims }) => claims));
  return shares.some(({ unit }) => going.has(unit.claim?.metadata.name ?? ''));
}

function withoutBudgets(pool: Pool): Pool {
  const { spec } = pool.object;
  const disruption = { consolidateAfter: '0s', ...spec.disruption, budgets: [{ nodes: '100%' }] };
  return { ...pool, object: { ...pool.object, spec: { ...spec, disruption } } };
}
