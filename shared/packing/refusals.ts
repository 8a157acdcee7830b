import type { Requirement } from '../model/kube.ts';
import { maxResources, type Resources } from '../model/resources.ts';
import { isWide } from '../scheduling/binding.ts';
import type { Misfit } from '../scheduling/misfit.ts';
import { type Clause, untoleratedTaint } from '../scheduling/node-rules.ts';
import { clashingPort } from '../scheduling/ports.ts';
import { isStatic } from '../snapshot/pools.ts';
import type { Pool } from '../snapshot/types.ts';
import type { Limit } from './allowance.ts';
import type { Attempt, Task } from './attempt.ts';
import type { Stage } from './groups.ts';
import { type Market, topologyClauses } from './market.ts';
import { unmetMinValues } from './min-values.ts';
import { nearMiss } from './near-miss.ts';
import { type Choice, roomTest, type Shelf } from './shelf.ts';
import { siteHost } from './sites.ts';
import type { Refusal } from './types.ts';

/** How far a pod got on a shelf. Of a pool's shelves, the one on which it got furthest speaks for the pool. */
interface Progress {
  depth: number;
  refusal: Refusal;
}

interface Case {
  stage: Stage;
  pool: Pool;
  market: Market;
  attempt: Attempt;
  /** What the rehearsal held against the group, if it was stranded. */
  misfit: Misfit | undefined;
}

/** Why each pool launches nothing for a pod with these required rules. */
export function refusalsOf(stage: Stage, task: Task, attempt: Attempt, misfit: Misfit | undefined): Refusal[] {
  const { pools } = task.snapshot;
  if (pools.length === 0) return [{ kind: 'no-pools' }];
  return pools.map((pool) => ({
    ...refusalOf({ stage, pool, market: task.market(), attempt, misfit }),
    pool: pool.name,
  }));
}

function refusalOf(facts: Case): Refusal {
  const { pool, stage, market } = facts;
  if (pool.problems.length > 0) return { kind: 'pool-problems', problems: pool.problems };
  if (pool.isClosed) return { kind: 'closed-pool' };
  if (isStatic(pool)) return { kind: 'static-pool' };
  const taint = untoleratedTaint(pool.taints, stage.group.profile.tolerations);
  if (taint) return { kind: 'taint', taint };
  const refusals = market.shelves
    .filter((shelf) => shelf.poolName === pool.name && shelf.all.choices.length > 0)
    .map((shelf) => refusalOn(shelf, facts));
  const [furthest] = refusals.sort((a, b) => b.depth - a.depth);
  return furthest?.refusal ?? { kind: 'no-offerings' };
}

function refusalOn(shelf: Shelf, facts: Case): Progress {
  const { stage, pool, market, attempt } = facts;
  const clauses = [...stage.rules.node, ...topologyClauses(stage)];
  let subset = shelf.all;
  for (const [depth, clause] of clauses.entries()) {
    subset = shelf.matching(subset, [clause]);
    if (subset.choices.length === 0) return { depth, refusal: labelRefusal(clause, pool, shelf) };
  }
  const refuse = (step: number, refusal: Refusal): Progress => ({ depth: clauses.length + step, refusal });

  const roomy = subset.choices.filter(roomTest(stage.group.needs));
  if (roomy.length === 0) return refuse(0, sizeRefusal(stage.group.needs, subset.choices));
  const open = roomy.filter(({ index }) => market.accessOf(stage).get(shelf)?.has[index]);
  if (open.length === 0) return refuse(1, daemonRefusal(roomy, facts));
  const unmet = market.enforcesMinValues ? unmetMinValues(shelf, open) : undefined;
  if (unmet) return refuse(2, minValuesRefusal(unmet));

  const brokenBy = (choice: Choice): Limit | undefined => attempt.allowance.broken(pool.name, choice);
  const barred = open.every(brokenBy) ? open[0] && brokenBy(open[0]) : undefined;
  if (barred) return refuse(4, limitRefusal(barred));
  const check = attempt.board.checkOf(stage);
  const allowed = open.filter((choice) => !check(siteHost(shelf, choice)));
  const limit = allowed.map(brokenBy).find(Boolean);
  if (limit && (allowed.every(brokenBy) || attempt.cutShort.has(stage.group))) return refuse(4, limitRefusal(limit));
  const misfit = (allowed.length === 0 && open[0] && check(siteHost(shelf, open[0]))) || facts.misfit;
  if (misfit) return refuse(3, misfit);
  return refuse(5, lastRefusal(shelf, facts));
}

function labelRefusal(clause: Clause, pool: Pool, shelf: Shelf): Refusal {
  if (shelf.matching(shelf.all, [clause]).choices.length > 0) return { kind: 'labels-not-offered-together', clause };
  const requirements = clause.source === 'pod' ? clause.terms.flat() : [];
  const [suggestion] = requirements.flatMap((requirement) => nearMiss(requirement, pool, shelf) ?? []);
  return { kind: 'labels-not-offered', clause, suggestion };
}

function sizeRefusal(needs: Resources, choices: readonly Choice[]): Refusal {
  const most = maxResources(new Set(choices.map(({ size }) => size.room)));
  const resource = Object.keys(needs)
    .sort()
    .find((name) => (needs[name] ?? 0) > (most[name] ?? 0));
  if (resource === undefined) return { kind: 'too-large-together', needs };
  return { kind: 'too-large', resource, needed: needs[resource] ?? 0, largest: most[resource] ?? 0 };
}

function daemonRefusal(choices: readonly Choice[], { stage, market }: Case): Refusal {
  const rival = market.rivalDaemons(stage).find((daemon) => choices.some(({ size }) => size.daemons.includes(daemon)));
  if (!rival) return { kind: 'daemon-absent' };
  return { kind: 'daemon-conflict', daemonSet: rival.key, port: clashingPort(stage.group.profile.ports, rival.ports) };
}

function minValuesRefusal({ key, minValues }: Requirement): Refusal {
  return { kind: 'min-values', key, minValues };
}

function limitRefusal({ poolName, resource, total, count }: Limit): Refusal {
  return count?.shortage ?? { kind: poolName === undefined ? 'cluster-limit' : 'pool-limit', resource, total };
}

/** The pod could have a node to itself, so what stops it is what it must be bought with. */
function lastRefusal(shelf: Shelf, { stage, pool, attempt }: Case): Refusal {
  const [claim] = stage.group.sharedClaims;
  if (claim) return { kind: 'shared-claim', claim };
  const term = stage.rules.affinities.flat().find((each) => !isWide(each));
  if (term) return { kind: 'affinity-without-room', key: term.key };
  const [limit] = attempt.allowance
    .on(pool.name)
    .filter(({ count }) => !count)
    .sort((a, b) => a.left / (a.total || 1) - b.left / (b.total || 1));
  if (limit) return limitRefusal(limit);
  const [requirement] = shelf.minValues;
  return requirement ? minValuesRefusal(requirement) : { kind: 'unsolved' };
}
