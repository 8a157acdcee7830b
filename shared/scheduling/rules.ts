// A pod's constraints in one form, whether it requires them or only prefers them.
import { canonicalJson } from '../model/hash.ts';
import type { Pod, PodAffinityTerm, Toleration, TopologySpreadConstraint } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { type Clause, clauseOf, clausesOf, labelClause } from './node-rules.ts';
import { type PodSelector, podSelectorOf } from './pod-selector.ts';

export interface PodTerm {
  id: string;
  /** The topology key. */
  key: string;
  selector: PodSelector;
}

/** The nodes that a spread constraint looks at. */
export interface EligibleNodes {
  id: string;
  key: string;
  /** A node must have the keys of all the pod's constraints. */
  keys: string[];
  node: Clause[];
  /** Undefined when taints are ignored. */
  tolerations: Toleration[] | undefined;
}

export interface Spread extends PodTerm {
  maxSkew: number;
  minDomains: number;
  /** kube-scheduler counts no pods for a spread with an empty selector. */
  countsPods: boolean;
  eligible: EligibleNodes;
}

export interface Rules {
  node: Clause[];
  spreads: Spread[];
  /** One pod must match all the terms of an entry. */
  affinities: PodTerm[][];
  antiAffinities: PodTerm[];
}

export function requiredRules(pod: Pod): Rules {
  const { podAffinity, podAntiAffinity } = pod.spec.affinity ?? {};
  const hard = (pod.spec.topologySpreadConstraints ?? []).filter((constraint) => !isSoft(constraint));
  const keys = hard.map((constraint) => constraint.topologyKey);
  const termsOf = (terms: PodAffinityTerm[] | undefined): PodTerm[] => (terms ?? []).map((term) => termOf(term, pod));
  const affinity = termsOf(podAffinity?.requiredDuringSchedulingIgnoredDuringExecution);
  return {
    // kube-scheduler ignores `os`, but the kubelet refuses a pod that names another.
    node: [...clausesOf(pod.spec), ...(pod.spec.os?.name ? [labelClause(LABEL.os, pod.spec.os.name)] : [])],
    spreads: hard.map((constraint) => spreadOf(constraint, keys, pod)),
    affinities: affinity.length > 0 ? [affinity] : [],
    antiAffinities: termsOf(podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
  };
}

/** Weights run from 1 to 100. A spread constraint has none, and is given up last. */
const SPREAD_WEIGHT = 101;

/** Each preference as if it were required, the one to keep longest first. */
export function preferredRules(pod: Pod): Partial<Rules>[] {
  const { nodeAffinity, podAffinity, podAntiAffinity } = pod.spec.affinity ?? {};
  const weighted: [number, Partial<Rules>][] = [];
  for (const constraint of (pod.spec.topologySpreadConstraints ?? []).filter(isSoft))
    weighted.push([SPREAD_WEIGHT, { spreads: [spreadOf(constraint, [constraint.topologyKey], pod)] }]);
  for (const { weight, preference } of nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [])
    weighted.push([weight, { node: [clauseOf([preference], 'pod')] }]);
  for (const { weight, podAffinityTerm } of podAntiAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [])
    weighted.push([weight, { antiAffinities: [termOf(podAffinityTerm, pod)] }]);
  for (const { weight, podAffinityTerm } of podAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [])
    weighted.push([weight, { affinities: [[termOf(podAffinityTerm, pod)]] }]);
  return weighted.sort(([a], [b]) => b - a).map(([, rules]) => rules);
}

export function mergeRules(all: readonly Partial<Rules>[]): Rules {
  return {
    node: all.flatMap((rules) => rules.node ?? []),
    spreads: all.flatMap((rules) => rules.spreads ?? []),
    affinities: all.flatMap((rules) => rules.affinities ?? []),
    antiAffinities: all.flatMap((rules) => rules.antiAffinities ?? []),
  };
}

/** Every rule that is about other pods. */
export function podTermsOf(rules: Rules): PodTerm[] {
  return [...rules.spreads, ...rules.affinities.flat(), ...rules.antiAffinities];
}

/** Whether a rule's domains, such as zones, can have several nodes each. */
export function spansNodes(term: { key: string }): boolean {
  return term.key !== LABEL.hostname;
}

function isSoft(constraint: TopologySpreadConstraint): boolean {
  return constraint.whenUnsatisfiable === 'ScheduleAnyway';
}

function termOf(term: PodAffinityTerm, pod: Pod): PodTerm {
  const selector = podSelectorOf(term, pod);
  return { id: `${term.topologyKey} ${selector.id}`, key: term.topologyKey, selector };
}

function spreadOf(constraint: TopologySpreadConstraint, keys: string[], pod: Pod): Spread {
  const selector = podSelectorOf(constraint, pod);
  const nodes = {
    key: constraint.topologyKey,
    keys,
    node: constraint.nodeAffinityPolicy === 'Ignore' ? [] : clausesOf(pod.spec),
    tolerations: constraint.nodeTaintsPolicy === 'Honor' ? (pod.spec.tolerations ?? []) : undefined,
  };
  const eligible = { id: canonicalJson(nodes), ...nodes };
  return {
    id: `${eligible.id} ${selector.id}`,
    key: constraint.topologyKey,
    selector,
    maxSkew: constraint.maxSkew ?? 1,
    minDomains: constraint.minDomains ?? 1,
    countsPods: Boolean(selector.labels?.matchExpressions?.length),
    eligible,
  };
}

/** The rules that can be met by another pod's arrival, so that the order of bindings matters. Anti-affinity cannot. */
export function countingTermsOf({ spreads, affinities }: Rules): PodTerm[] {
  return [...spreads, ...affinities.flat()];
}
