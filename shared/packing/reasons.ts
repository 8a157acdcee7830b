import { formatQuantity, maxResources, type Resources } from '../model/resources.ts';
import { isStatic } from '../provisioning/static-pools/replicas.ts';
import { isWide } from '../scheduling/binding.ts';
import { describeClause, describeMisfit, type Misfit } from '../scheduling/misfit.ts';
import { type Clause, untoleratedTaint } from '../scheduling/node-rules.ts';
import { clashingPort } from '../scheduling/ports.ts';
import type { Pool } from '../snapshot/types.ts';
import type { Limit } from './allowance.ts';
import type { Attempt, Task } from './attempt.ts';
import type { Stage } from './groups.ts';
import { type Market, topologyClauses } from './market.ts';
import { unmetMinValues } from './min-values.ts';
import { nearMiss } from './near-miss.ts';
import { type Choice, roomTest, type Shelf } from './shelf.ts';
import { siteHost } from './sites.ts';

/** How far a pod got on a shelf. Of a pool's shelves, the one on which it got furthest speaks for the pool. */
interface Refusal {
  depth: number;
  text: string;
}

interface Case {
  stage: Stage;
  pool: Pool;
  market: Market;
  attempt: Attempt;
  /** What the rehearsal held against the group, if it was stranded. */
  misfit: Misfit | undefined;
}

/** One sentence per pool on why it launches nothing for a pod with these required rules. */
export function explain(stage: Stage, task: Task, attempt: Attempt, misfit: Misfit | undefined): string[] {
  const { pools } = task.snapshot;
  if (pools.length === 0) return ['No node has room for it, and there is no NodePool to launch one from; create one'];
  return pools.map(
    (pool) => `NodePool "${pool.name}": ${refusalOf({ stage, pool, market: task.market(), attempt, misfit })}`,
  );
}

function refusalOf(facts: Case): string {
  const { pool, stage, market } = facts;
  if (pool.problems.length > 0) return pool.problems.join('; ');
  if (isStatic(pool)) return 'it is static, and launches no node for a pod; raise its replicas';
  const taint = untoleratedTaint(pool.taints, stage.group.profile.tolerations);
  if (taint) return describeMisfit({ kind: 'taint', taint });
  const refusals = market.shelves
    .filter((shelf) => shelf.poolName === pool.name && shelf.all.choices.length > 0)
    .map((shelf) => refusalOn(shelf, facts));
  const [furthest] = refusals.sort((a, b) => b.depth - a.depth);
  return furthest?.text ?? "nothing that meets the pool's requirements is on offer just now; widen them";
}

function refusalOn(shelf: Shelf, facts: Case): Refusal {
  const { stage, pool, market, attempt } = facts;
  const clauses = [...stage.rules.node, ...topologyClauses(stage)];
  let subset = shelf.all;
  for (const [depth, clause] of clauses.entries()) {
    subset = shelf.matching(subset, [clause]);
    if (subset.choices.length === 0) return { depth, text: labelRefusal(clause, pool, shelf) };
  }
  const refuse = (step: number, text: string): Refusal => ({ depth: clauses.length + step, text });

  const roomy = subset.choices.filter(roomTest(stage.group.needs));
  if (roomy.length === 0) return refuse(0, sizeRefusal(stage.group.needs, subset.choices));
  const open = roomy.filter(({ index }) => market.accessOf(stage).get(shelf)?.has[index]);
  if (open.length === 0) return refuse(1, daemonRefusal(roomy, facts));
  const unmet = market.enforcesMinValues ? unmetMinValues(shelf, open) : undefined;
  if (unmet) return refuse(2, minValuesRefusal(unmet.key, unmet.minValues));

  const brokenBy = (choice: Choice): Limit | undefined => attempt.allowance.broken(pool.name, choice);
  const barred = open.every(brokenBy) ? open[0] && brokenBy(open[0]) : undefined;
  if (barred) return refuse(4, limitRefusal(barred));
  const check = attempt.board.checkOf(stage);
  const allowed = open.filter((choice) => !check(siteHost(shelf, choice)));
  const limit = allowed.map(brokenBy).find(Boolean);
  if (limit && (allowed.every(brokenBy) || attempt.cutShort.has(stage.group))) return refuse(4, limitRefusal(limit));
  const misfit = (allowed.length === 0 && open[0] && check(siteHost(shelf, open[0]))) || facts.misfit;
  if (misfit) return refuse(3, describeMisfit(misfit));
  return refuse(5, lastRefusal(shelf, facts));
}

function labelRefusal(clause: Clause, pool: Pool, shelf: Shelf): string {
  const isImpossible = shelf.matching(shelf.all, [clause]).choices.length === 0;
  const text = `${describeClause(clause)}, which the pool does not offer`;
  if (!isImpossible) return `${text} together with the other labels that it needs`;
  const requirements = clause.source === 'pod' ? clause.terms.flat() : [];
  const [hint] = requirements.flatMap((requirement) => nearMiss(requirement, pool, shelf) ?? []);
  return hint ? `${text}; did you mean ${hint}?` : text;
}

function sizeRefusal(needs: Resources, choices: readonly Choice[]): string {
  const most = maxResources(new Set(choices.map(({ size }) => size.room)));
  const amount = (name: string, from: Resources): string => formatQuantity(name, from[name] ?? 0);
  const names = Object.keys(needs).filter((name) => needs[name]);
  const short = names.sort().find((name) => (needs[name] ?? 0) > (most[name] ?? 0));
  if (short === undefined) {
    const all = names.filter((name) => name !== 'pods').map((name) => `${amount(name, needs)} of ${name}`);
    return `no instance type that it may use has ${all.join(' and ')} together, after DaemonSets`;
  }
  const wanted = `it needs ${amount(short, needs)} of ${short}`;
  if (!most[short]) return `${wanted}, which no instance type that it may use has`;
  return `${wanted}, and the largest instance type that it may use has ${amount(short, most)} after DaemonSets`;
}

function daemonRefusal(choices: readonly Choice[], { stage, market }: Case): string {
  const rival = market.rivalDaemons(stage).find((daemon) => choices.some(({ size }) => size.daemons.includes(daemon)));
  if (!rival) return "its pod affinity asks for a DaemonSet's pod that the pool's nodes would not run";
  const port = clashingPort(stage.group.profile.ports, rival.ports);
  const subject = port ? `${describeMisfit({ kind: 'port', port })} by` : 'pod anti-affinity keeps it from';
  return `${subject} DaemonSet "${rival.key}", which would run on the new node`;
}

function minValuesRefusal(key: string, minValues: number | undefined): string {
  return `minValues asks for ${minValues} values of ${key}, and fewer suit it; lower minValues or widen the requirements`;
}

function limitRefusal({ poolName, resource, total, stock }: Limit): string {
  if (stock) return stock.shortage;
  const owner = poolName === undefined ? 'cluster-wide' : "pool's";
  return `a node for it would exceed the ${owner} ${resource} limit of ${formatQuantity(resource, total)}; raise the limit`;
}

/** The pod could have a node to itself, so what stops it is what it must be bought with. */
function lastRefusal(shelf: Shelf, { stage, pool, attempt }: Case): string {
  const [claim] = stage.group.sharedClaims;
  if (claim)
    return `it shares the ReadWriteOnce claim "${claim}" with other pods, and cannot join them on the one node that can attach it; give it a claim of its own`;
  const term = stage.rules.affinities.flat().find((each) => !isWide(each));
  if (term) return `${describeMisfit({ kind: 'affinity', key: term.key })} on a node with room for both`;
  const [limit] = attempt.allowance
    .on(pool.name)
    .filter(({ stock }) => !stock)
    .sort((a, b) => a.left / (a.total || 1) - b.left / (b.total || 1));
  if (limit) return limitRefusal(limit);
  const [requirement] = shelf.minValues;
  if (requirement) return minValuesRefusal(requirement.key, requirement.minValues);
  return 'the rules between it and the other pending pods could not all be met at once; the next plan tries again';
}
