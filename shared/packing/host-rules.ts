// Which pods may share a new node: host ports, and anti-affinity and spread by hostname.

import { remember } from '../model/cache.ts';
import { increase } from '../model/collections.ts';
import { namespaceOf } from '../model/pods.ts';
import { isWide } from '../scheduling/binding.ts';
import { type PodSelector, SelectorIndex } from '../scheduling/pod-selector.ts';
import { clashingPort } from '../scheduling/ports.ts';
import type { Stage } from './groups.ts';
import type { Lot } from './lots.ts';
import type { Market } from './market.ts';

export interface LotRules {
  maxPerBin?: number;
  sharedCaps?: number[];
  conflicts?: number[];
}

/** A rule by hostname that allows a new node at most `max` of the pods that it selects. */
interface HostRule {
  id: string;
  selector: PodSelector;
  max: number;
}

/** Whether a node that holds a pod of each of `present` can take one of each of `joining`. */
export function mayJoinHost(joining: readonly Stage[], present: readonly Stage[], market: Market): boolean {
  const neighbours = [...new Set(present)];
  const holders = (cap: HostRule): number =>
    [...present, ...joining].filter((stage) => hasCap(stage, cap, market)).length;
  return joining.every(
    (stage) =>
      !neighbours.some((other) => shuns(stage, other, market) || shuns(other, stage, market)) &&
      capsOf(stage, market).every((cap) => holders(cap) <= cap.max),
  );
}

/** The same rules in the optimiser's terms, by the index of each lot. */
export function reduceHostRules(lots: readonly Lot[], market: Market): { rules: LotRules[]; sharedCaps: number[] } {
  const conflicts = findConflicts(lots, market);
  const rules = lots.map((_, index): LotRules => (conflicts[index]?.includes(index) ? { maxPerBin: 1 } : {}));
  const sharedCaps: number[] = [];
  for (const { max, uses } of findCaps(lots, market)) {
    const indexes = [...uses.keys()];
    const meet = indexes.some((index) => !areApart(lots[index], lots[indexes[0] ?? index]) && index !== indexes[0]);
    const isShared = meet && [...uses.values()].every((use) => use === 1);
    if (isShared) sharedCaps.push(max);
    for (const [index, use] of uses) {
      const own = rules[index] ?? {};
      own.maxPerBin = Math.min(own.maxPerBin ?? Infinity, Math.floor(max / use));
      if (isShared) own.sharedCaps = [...(own.sharedCaps ?? []), sharedCaps.length - 1];
      else if (meet) for (const other of indexes) if (other !== index) conflicts[index]?.push(other);
    }
  }
  for (const [index, found] of conflicts.entries()) {
    const others: number[] = [];
    for (const other of new Int32Array(found).sort())
      if (other !== index && other !== others.at(-1)) others.push(other);
    if (others.length > 0) Object.assign(rules[index] ?? {}, { conflicts: others });
  }
  return { rules, sharedCaps };
}

/** For each lot, those that it may not share a node with: in no order, some twice, and perhaps itself. */
function findConflicts(lots: readonly Lot[], market: Market): number[][] {
  const bySelector = new SelectorIndex<number>(market.namespaceLabels);
  const byPort = new Map<number, number[]>();
  const members = lots.map((lot) => [...new Set(lot.members)]);
  for (const [index, stages] of members.entries())
    for (const stage of stages) {
      for (const { selector } of hostRulesOf(stage, market)) bySelector.add(selector, index);
      for (const { port } of stage.group.profile.ports) remember(byPort, port, () => []).push(index);
    }
  const conflicts = lots.map((): number[] => []);
  const shunning = new Map<string, number[]>();
  for (const [index, stages] of members.entries())
    for (const stage of stages) {
      const { pod, profile } = stage.group;
      const rivals = remember(shunning, lookOf(stage, market), () =>
        [...bySelector.selecting(pod), ...profile.ports.flatMap(({ port }) => byPort.get(port) ?? [])].filter((other) =>
          members[other]?.some((owner) => shuns(owner, stage, market)),
        ),
      );
      for (const other of rivals) {
        if (other !== index && areApart(lots[index], lots[other])) continue;
        conflicts[index]?.push(other);
        conflicts[other]?.push(index);
      }
    }
  return conflicts;
}

/** Equal for pods that other pods' rules cannot tell apart. */
function lookOf(stage: Stage, market: Market): string {
  const { pod, profile } = stage.group;
  const caps = capsOf(stage, market).map(({ id }) => id);
  return JSON.stringify([namespaceOf(pod), pod.metadata.labels, profile.ports, caps]);
}

function findCaps(lots: readonly Lot[], market: Market): Iterable<{ max: number; uses: Map<number, number> }> {
  const caps = new Map<string, { max: number; uses: Map<number, number> }>();
  for (const [index, lot] of lots.entries())
    for (const { id, max } of lot.members.flatMap((stage) => capsOf(stage, market)))
      increase(remember(caps, id, () => ({ max, uses: new Map() })).uses, index, 1);
  return caps.values();
}

/** Two lots of one stage differ in a pinned label, so no node suits both. */
function areApart(a: Lot | undefined, b: Lot | undefined): boolean {
  return a?.members.length === 1 && b?.members.length === 1 && a.members[0] === b.members[0];
}

/**
 * A new node starts empty, so a spread by hostname allows `maxSkew` pods on each, and an anti-affinity one. Pods that a
 * rule counts but that do not have it could arrive first in any number, so they are kept away altogether.
 */
function shuns(owner: Stage, other: Stage, market: Market): boolean {
  const { pod, profile } = other.group;
  return (
    clashingPort(owner.group.profile.ports, profile.ports) !== undefined ||
    hostRulesOf(owner, market).some(
      (rule) => market.selects(rule.selector, pod) && !(hasCap(owner, rule, market) && hasCap(other, rule, market)),
    )
  );
}

/** The rules that count the pod itself. */
function capsOf(stage: Stage, market: Market): HostRule[] {
  return market.cache.get(capsOf, stage, () =>
    hostRulesOf(stage, market).filter(({ selector }) => market.selects(selector, stage.group.pod)),
  );
}

function hasCap(stage: Stage, { id }: HostRule, market: Market): boolean {
  return capsOf(stage, market).some((cap) => cap.id === id);
}

/** A spread with an empty selector counts no pods. */
function hostRulesOf(stage: Stage, market: Market): HostRule[] {
  return market.cache.get(hostRulesOf, stage, () => {
    const { spreads, antiAffinities } = stage.rules;
    const rules = [
      ...spreads.filter(({ selector }) => selector.labels?.matchExpressions?.length),
      ...antiAffinities.map((term) => ({ ...term, maxSkew: 1 })),
    ]
      .filter((term) => !isWide(term))
      .map(({ selector, maxSkew }) => ({ id: `${maxSkew} ${selector.id}`, selector, max: maxSkew }));
    return [...new Map(rules.map((rule) => [rule.id, rule])).values()];
  });
}
