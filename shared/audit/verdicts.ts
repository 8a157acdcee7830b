// Excess on nodes of ours that no guard blocks. The search for moves says whether it can be had.

import { type SearchResult, searchMoves } from '../disruption/search.ts';
import type { Blocker } from '../guards/blocker.ts';
import { PdbTally } from '../guards/pdbs.ts';
import { describeBlocker } from '../messages/blockers.ts';
import { groupBy, sumOf } from '../model/collections.ts';
import type { NodePool } from '../model/karpenter.ts';
import { minSavingOf } from '../model/pool-settings.ts';
import type { Change } from '../simulation/changes.ts';
import { simulate } from '../simulation/simulate.ts';
import { claimNameOf } from '../snapshot/machines.ts';
import type { Snapshot } from '../snapshot/types.ts';
import type { Share } from './split.ts';
import type { Cause } from './types.ts';

type Kinds = ReadonlySet<Blocker['kind']>;

const NO_GAIN: Kinds = new Set(['small-saving', 'nothing-cheaper']);
const BY_POLICY: Kinds = new Set(['spot-to-spot', 'unbalanced', 'min-values', 'no-room', 'no-room-for-buffer']);
const MOST_SEARCHED = 100;

/**
 * "No move saves enough" is believed only as far as the minimum saving reaches. If it could explain any amount, a
 * planner that miscounts would also excuse itself.
 */
export function judge(whole: Snapshot, shares: readonly Share[]): Share[] {
  if (!shares.some(({ perHour }) => perHour > 0)) return [...shares];
  const sample = sampleOf(whole, shares);
  const { snapshot } = simulate(whole, sample);
  const findings = searchMoves(snapshot);
  const isStalled = touches(findings, shares);
  const blockers = new Map(findings.kept.map(({ machine, blockers: [blocker] }) => [machine.claim, blocker]));
  const judged: Share[] = [];
  const fruitless: Share[] = [];
  for (const share of shares) {
    const blocker = blockers.get(share.unit.claim);
    const isUnexamined = !blocker || blocker.kind === 'unexamined';
    const subject = share.unit.group;
    if (isUnexamined ? !isStalled : NO_GAIN.has(blocker.kind)) fruitless.push(share);
    // A budget that only the proposed moves would use up holds nothing yet.
    else if (blocker && !isStalled)
      judged.push({
        ...share,
        hold: { cause: BY_POLICY.has(blocker.kind) ? 'policy' : 'waiting', subject, detail: describeBlocker(blocker) },
      });
    else
      judged.push({ ...share, hold: unexplained(subject, 'consolidation has moves to make, and is not making them') });
  }
  const limitOn = limitFinder(snapshot, sample);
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
function limitFinder(snapshot: Snapshot, sample: Change): (pool: string, own: readonly Share[]) => Cause | undefined {
  const nodePools = snapshot.pools.map(({ object, isValid }) => (isValid ? withoutBudgets(object) : object));
  const search = (objects: Change['objects']): SearchResult =>
    searchMoves(simulate(snapshot, { ...sample, objects }).snapshot);
  let unbudgeted: SearchResult | undefined;
  let unguarded: SearchResult | undefined;
  return (subject, own) => {
    unbudgeted ??= search({ nodePools });
    if (touches(unbudgeted, own))
      return { cause: 'budget', subject, detail: 'the saving needs more nodes to go at once than the budget allows' };
    if (snapshot.objects.podDisruptionBudgets.length === 0) return undefined;
    unguarded ??= search({ nodePools, podDisruptionBudgets: [] });
    const names = new Set(own.map(({ unit }) => unit.claim?.metadata.name));
    return unguarded.proposals
      .filter(({ claims }) => claims.some((name) => names.has(name)))
      .map(({ claims }) => pdbAgainst(snapshot, claims))
      .find(Boolean);
  };
}

function pdbAgainst(snapshot: Snapshot, claims: readonly string[]): Cause | undefined {
  const tally = new PdbTally(snapshot);
  for (const machine of snapshot.machines.filter((each) => claims.includes(claimNameOf(each)))) {
    const blocker = tally.blocker(machine);
    if (blocker)
      return {
        cause: 'pdb',
        subject: blocker.pdb,
        detail: 'the saving needs more nodes to go at once than the PDB allows',
      };
    tally.spend(machine);
  }
  return undefined;
}

/** A search slows down with every node that pods could go to. In a large cluster the most wasteful nodes stand for all. */
function sampleOf(snapshot: Snapshot, shares: readonly Share[]): Change {
  if (snapshot.machines.length <= MOST_SEARCHED) return {};
  const dearest = shares.toSorted((a, b) => b.perHour - a.perHour).slice(0, MOST_SEARCHED);
  const claims = new Set(dearest.map(({ unit }) => unit.claim));
  // The others stay in view, closed, as their pods count in spreads and affinities.
  return {
    pods: [],
    machines: ({ claim }) => (claims.has(claim) ? undefined : { ours: false, phase: 'unusable', plannedPods: [] }),
  };
}

function touches({ proposals }: SearchResult, shares: readonly Share[]): boolean {
  const going = new Set(proposals.flatMap(({ claims }) => claims));
  return shares.some(({ unit }) => going.has(unit.claim?.metadata.name ?? ''));
}

function withoutBudgets(pool: NodePool): NodePool {
  const disruption = { consolidateAfter: '0s', ...pool.spec.disruption, budgets: [{ nodes: '100%' }] };
  return { ...pool, spec: { ...pool.spec, disruption } };
}
