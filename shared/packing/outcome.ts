import { increase } from '../model/collections.ts';
import type { Pod } from '../model/kube.ts';
import { podTermsOf } from '../scheduling/rules.ts';
import { Attempt, type Lessons, type Task } from './attempt.ts';
import type { Group } from './groups.ts';
import type { Draft } from './lots.ts';
import { type Rehearsal, rehearse } from './rehearsal.ts';
import { siteHost } from './sites.ts';

const MAX_ATTEMPTS = 5;
/** Each further attempt asks for at most this share of the pods that did not fit the limits evenly. */
const QUOTA_STEP = 0.8;
/** What a pod is worth when its spread is met in name only. */
const LOPSIDED_WORTH = 0.5;

export interface Outcome extends Rehearsal {
  attempt: Attempt;
}

/** Nearly always the first attempt is the last. When a limit or a new domain upsets it, the next knows why. */
export function bestOutcome(task: Task): Outcome {
  const run = (lessons: Lessons): Outcome => {
    const attempt = new Attempt(task, lessons);
    return { attempt, ...rehearse(task.snapshot, attempt) };
  };
  let lessons: Lessons = { coming: [], quotas: new Map(), dropsPreferences: false };
  let last = run(lessons);
  let best = last;
  for (let count = 1; count < MAX_ATTEMPTS; count++) {
    const next = learn(lessons, last, task.groups);
    if (!next) break;
    lessons = next;
    last = run(lessons);
    if (servesMore(last, best, task.groups)) best = last;
  }
  return best;
}

export function hasPlace(pod: Pod, { attempt: { board }, stranded }: Outcome): boolean {
  return (board.steps.has(pod) || board.placements.has(pod)) && !stranded.has(pod);
}

export function hasPodsLeft({ shares }: Draft, stranded: Outcome['stranded']): boolean {
  return shares.some(({ units }) => units.some((unit) => unit.some((pod) => !stranded.has(pod))));
}

function learn(known: Lessons, outcome: Outcome, groups: readonly Group[]): Lessons | undefined {
  const { attempt, stranded } = outcome;
  if (!known.dropsPreferences && mayOweToPreferences(outcome, groups)) return { ...known, dropsPreferences: true };

  const upset = new Set([...attempt.lopsided, ...[...stranded.values()].map(({ group }) => group)]);
  const limited = [...upset].filter((group) => attempt.cutShort.has(group));
  if (limited.length > 0) return { ...known, quotas: lowerQuotas(known.quotas, limited, attempt.drafts) };
  if (stranded.size === 0) return undefined;

  const kept = attempt.drafts.filter((draft) => hasPodsLeft(draft, stranded));
  const coming = [...new Set([...known.coming, ...kept.map(({ shelf, core }) => siteHost(shelf, core[0]))])];
  return coming.length > known.coming.length ? { ...known, coming } : withoutStranded(known, outcome);
}

/** Stranded pods may have used up a limit, or a domain, that others could have had. */
function withoutStranded(known: Lessons, outcome: Outcome): Lessons | undefined {
  const quotas = new Map(known.quotas);
  const { steps, placements } = outcome.attempt.board;
  const groups = new Set([...outcome.stranded.values()].map(({ group }) => group));
  for (const group of groups) {
    const bought = group.pods.filter((pod) => steps.has(pod) && !placements.has(pod) && !outcome.stranded.has(pod));
    quotas.set(group, Math.min(bought.length, known.quotas.get(group) ?? Infinity));
  }
  return [...groups].some((group) => quotas.get(group) !== known.quotas.get(group)) ? { ...known, quotas } : undefined;
}

/** A preference can use up a limit, or take the one domain that another pod requires. */
function mayOweToPreferences(outcome: Outcome, groups: readonly Group[]): boolean {
  const { board, cutShort } = outcome.attempt;
  const isContested = (group: Group): boolean => cutShort.has(group) || podTermsOf(group.profile.required).length > 0;
  return (
    groups.some((group) => isContested(group) && group.pods.some((pod) => !hasPlace(pod, outcome))) &&
    outcome.attempt.drafts.length > 0 &&
    [...board.steps.values()].some((stage) => stage.relaxed)
  );
}

/** A limit took pods from some domains and not from others. Asking for fewer spreads those few evenly. */
function lowerQuotas(known: Lessons['quotas'], groups: readonly Group[], drafts: readonly Draft[]): Lessons['quotas'] {
  const bought = new Map<Group, number>();
  for (const { lot, units } of drafts.flatMap(({ shares }) => shares))
    for (const { group } of lot.members) increase(bought, group, units.length);
  const quotas = new Map(known);
  for (const group of groups)
    quotas.set(group, Math.min(bought.get(group) ?? 0, Math.floor((known.get(group) ?? Infinity) * QUOTA_STEP)));
  return quotas;
}

/** More pods of the highest priority at which the two differ. */
function servesMore(a: Outcome, b: Outcome, groups: readonly Group[]): boolean {
  const served = (group: Group, outcome: Outcome): number =>
    group.pods.filter((pod) => hasPlace(pod, outcome)).length *
    (outcome.attempt.lopsided.has(group) ? LOPSIDED_WORTH : 1);
  const lead = new Map<number, number>();
  for (const group of groups) increase(lead, group.profile.priority, served(group, a) - served(group, b));
  return (lead.get(Math.max(...lead.keys())) ?? 0) > 0;
}
