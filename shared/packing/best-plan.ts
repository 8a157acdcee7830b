import { increase } from '../model/collections.ts';
import { podTermsOf } from '../scheduling/rules.ts';
import type { PodGroup } from './pod-groups.ts';
import { type Corrections, type PackInput, TrialPlan } from './trial-plan.ts';

const MAX_TRIALS = 5;
/** Each further trial asks for at most this share of the pods that did not fit the limits evenly. */
const MAX_PODS_STEP = 0.8;
/** What a pod is worth when its spread is met only because some domain has no node. */
const SKEWED_WORTH = 0.5;

/** Nearly always the first trial is the last. When a limit or a new domain leaves pods out, the next corrects for it. */
export function bestPlan(input: PackInput): TrialPlan {
  let corrections: Corrections | undefined = { expectedNodes: [], maxPods: new Map(), dropsPreferences: false };
  let last = new TrialPlan(input, corrections);
  let best = last;
  for (let count = 1; count < MAX_TRIALS; count++) {
    corrections = correct(corrections, last);
    if (!corrections) break;
    last = new TrialPlan(input, corrections);
    if (placesMore(last, best)) best = last;
  }
  return best;
}

function correct(known: Corrections, plan: TrialPlan): Corrections | undefined {
  if (!known.dropsPreferences && mayBeHurtByPreferences(plan)) return { ...known, dropsPreferences: true };

  const unbindable = new Set([...plan.unbindable.values()].map(({ group }) => group));
  const limited = [...new Set([...plan.skewed, ...unbindable])].filter((group) => plan.limited.has(group));
  if (limited.length > 0) return askForFewer(known, limited, plan);
  if (unbindable.size === 0) return undefined;

  const kept = plan.newNodes.filter((node) => plan.hasBindablePods(node));
  const expectedNodes = [...new Set([...known.expectedNodes, ...kept.map(({ options }) => options[0].template)])];
  if (expectedNodes.length > known.expectedNodes.length) return { ...known, expectedNodes };

  // The unbindable pods may have used up a limit, or a domain, that others could have had.
  const maxPods = new Map(known.maxPods);
  for (const group of unbindable) {
    const onNewNodes = group.pods.filter((pod) => plan.hasPlace(pod) && !plan.placed.onExistingNodes.has(pod));
    maxPods.set(group, Math.min(onNewNodes.length, known.maxPods.get(group) ?? Infinity));
  }
  const isLower = [...unbindable].some((group) => maxPods.get(group) !== known.maxPods.get(group));
  return isLower ? { ...known, maxPods } : undefined;
}

/** A preference can use up a limit, or take the one domain that another pod requires. */
function mayBeHurtByPreferences(plan: TrialPlan): boolean {
  const isContested = (group: PodGroup): boolean =>
    plan.limited.has(group) || podTermsOf(group.info.required).length > 0;
  return (
    plan.input.groups.some((group) => isContested(group) && group.pods.some((pod) => !plan.hasPlace(pod))) &&
    plan.newNodes.length > 0 &&
    [...plan.placed.tentative.values()].some((ruleSet) => ruleSet.relaxed)
  );
}

/** A limit took pods from some domains and not from others. Asking for fewer spreads those few evenly. */
function askForFewer(known: Corrections, groups: readonly PodGroup[], { newNodes }: TrialPlan): Corrections {
  const placed = new Map<PodGroup, number>();
  for (const { item, podSets } of newNodes.flatMap(({ contents }) => contents))
    for (const { group } of item.ruleSets) increase(placed, group, podSets.length);
  const maxPods = new Map(known.maxPods);
  for (const group of groups)
    maxPods.set(group, Math.min(placed.get(group) ?? 0, Math.floor((maxPods.get(group) ?? Infinity) * MAX_PODS_STEP)));
  return { ...known, maxPods };
}

/** Whether `a` places more pods of the highest priority at which the two differ. */
function placesMore(a: TrialPlan, b: TrialPlan): boolean {
  const worth = (group: PodGroup, plan: TrialPlan): number =>
    group.pods.filter((pod) => plan.hasPlace(pod)).length * (plan.skewed.has(group) ? SKEWED_WORTH : 1);
  const lead = new Map<number, number>();
  for (const group of a.input.groups) increase(lead, group.info.priority, worth(group, a) - worth(group, b));
  return (lead.get(Math.max(...lead.keys())) ?? 0) > 0;
}
