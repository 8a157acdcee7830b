import type { Offering } from './catalog.ts';
import type { PlannedPods } from './claim-records.ts';
import type { Labels } from './kube.ts';
import type { Resources } from './resources.ts';

/** Karpenter's three reasons, which budgets name. Every voluntary disruption counts under one. */
export type BudgetReason = 'Empty' | 'Underutilized' | 'Drifted';

/** A planned launch with seats in place of its pods: all that a claim is made from. */
export interface PlannedClaim {
  poolName: string;
  offerings: Offering[];
  fallback: Offering[];
  labels: Labels;
  seats: PlannedPods[];
  requests: Resources;
  /** By shape: the chunks of CapacityBuffers that it has room for, beside its seats. */
  headroom?: Record<string, number>;
}

interface Disruption {
  /** Expiry is not voluntary, and no budget holds it up. It is a move so that its replacement can come first. */
  reason: BudgetReason | 'Expired';
  /** Why, in a sentence. */
  detail: string;
  /** The names of the claims that go. */
  claims: string[];
  /** Of the pods on them when the move was weighed. */
  podsHash: string;
  savingsPerHour: number;
}

/** A voluntary disruption that the search found. The planner checks it against fresh state before it commits. */
export interface Proposal extends Disruption {
  replacements: PlannedClaim[];
}

/** A voluntary disruption that a plan has committed to. */
export interface Move extends Disruption {
  id: string;
  /** The names of the claims that replace those that go. */
  replacements: string[];
  /** Replacements start at `launching`. From `draining` on there is no way back. */
  stage: 'checking' | 'launching' | 'draining';
  startedAtMs: number;
}
