// Whether a consolidation is worth making.
import { RESERVATION_LABEL } from '../catalog/reservations/offerings.ts';
import { reschedulablePods } from '../guards/consolidate-after.ts';
import { sumOf } from '../model/collections.ts';
import type { Labels, Pod } from '../model/kube.ts';
import type { PlannedClaim } from '../model/move.ts';
import { LABEL } from '../model/names.ts';
import { minSavingOf } from '../model/pool-settings.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';

/** With fewer, one Spot node would chase the cheapest and most often reclaimed pools, one replacement after another. */
const SPOT_TO_SPOT_TYPES = 15;
/** Under Balanced, the share of a pool's cost saved must be at least this part of the share of its pods disturbed. */
const BALANCED_RATIO = 0.5;
export const ROUNDING = 1e-9;

export type Appraisal = { replacements: PlannedClaim[]; savingsPerHour: number } | { refusal: string };

export function likeliestPrice(replacements: readonly PlannedClaim[]): number {
  return sumOf(replacements, (purchase) => purchase.offerings[0]?.pricePerHour ?? 0);
}

export function priceOfCandidates(candidates: readonly Candidate[]): number {
  return sumOf(candidates, ({ machine }) => machine.pricePerHour);
}

/** Moving its pods would save nothing, and could take room that pods on a paid node need. An empty one still goes. */
export function reservationRefusal({ labels }: Machine): string | undefined {
  const id = labels[RESERVATION_LABEL.id];
  return id && `it runs in capacity reservation ${id}, which is paid for whether it is used or not`;
}

/** The replacements come back without the offerings that would spoil the saving if EC2 picked them. */
export function appraise(
  snapshot: Snapshot,
  candidates: readonly Candidate[],
  wanted: readonly PlannedClaim[],
): Appraisal {
  const before = priceOfCandidates(candidates);
  const after = likeliestPrice(wanted);
  if (wanted.length > 0 && candidates.some(({ machine }) => machine.pricePerHour === 0))
    return { refusal: 'its price is not known' };
  if (wanted.length > 0 && after >= before - ROUNDING)
    return { refusal: 'its pods fit on no other node, and on nothing cheaper' };
  const tooLittle = smallSavingRefusal(candidates, before - after);
  if (tooLittle) return { refusal: tooLittle };

  const stretch = (before - Math.max(minimumFor(candidates), ROUNDING * 10)) / after;
  const replacements = wanted.map((purchase) =>
    within(purchase, (purchase.offerings[0]?.pricePerHour ?? 0) * Math.max(1, stretch)),
  );
  const refusal =
    spotRefusal(candidates, replacements) ??
    minValuesRefusal(snapshot, replacements) ??
    balanceRefusal(snapshot, candidates, before - after);
  return refusal ? { refusal } : { replacements, savingsPerHour: before - after };
}

export function smallSavingRefusal(candidates: readonly Candidate[], saving: number): string | undefined {
  const minimum = minimumFor(candidates);
  return saving < minimum - ROUNDING
    ? `moving its pods would save less than the minimum of $${minimum.toFixed(4)} an hour`
    : undefined;
}

function minimumFor(candidates: readonly Candidate[]): number {
  const price = priceOfCandidates(candidates);
  return Math.max(...candidates.map(({ pool }) => minSavingOf(pool.object, price)));
}

function within(purchase: PlannedClaim, ceiling: number): PlannedClaim {
  const affordable = (offerings: PlannedClaim['offerings']): PlannedClaim['offerings'] =>
    offerings.filter((offering) => offering.pricePerHour <= ceiling + ROUNDING);
  return { ...purchase, offerings: affordable(purchase.offerings), fallback: affordable(purchase.fallback) };
}

function spotRefusal(
  [only, ...others]: readonly Candidate[],
  replacements: readonly PlannedClaim[],
): string | undefined {
  if (others.length > 0 || only?.machine.labels[LABEL.capacityType] !== 'spot') return undefined;
  const isNarrow = replacements.some(
    ({ offerings }) =>
      offerings[0]?.capacityType === 'spot' &&
      new Set(offerings.map((offering) => offering.instanceType)).size < SPOT_TO_SPOT_TYPES,
  );
  return isNarrow
    ? `one Spot node is replaced by Spot only when ${SPOT_TO_SPOT_TYPES} cheaper instance types would do`
    : undefined;
}

function minValuesRefusal(snapshot: Snapshot, replacements: readonly PlannedClaim[]): string | undefined {
  if (snapshot.policy.minValues !== 'strict') return undefined;
  for (const { poolName, offerings } of replacements) {
    if (offerings[0]?.reservationId) continue;
    const pool = snapshot.pools.find(({ name }) => name === poolName);
    for (const { key, minValues } of pool?.requirements ?? []) {
      if (!minValues) continue;
      const labels = offerings.map(({ instanceType, zone, capacityType }): Labels => {
        const type = pool?.types.find(({ name }) => name === instanceType);
        return {
          ...type?.labels,
          ...type?.offerings.find((each) => each.zone === zone && each.capacityType === capacityType)?.labels,
        };
      });
      const values = new Set(labels.flatMap((each) => each[key] ?? []));
      if (values.size > 0 && values.size < minValues)
        return `too few values of ${key} are cheaper to meet the pool's minValues`;
    }
  }
  return undefined;
}

function balanceRefusal(snapshot: Snapshot, candidates: readonly Candidate[], saving: number): string | undefined {
  for (const { pool } of candidates) {
    if (pool.object.spec.disruption?.consolidationPolicy !== 'Balanced') continue;
    const all = snapshot.machines.filter((machine) => machine.poolName === pool.name && machine.node);
    const own = candidates.filter((candidate) => candidate.pool.name === pool.name);
    const savedShare =
      (saving * priceOfCandidates(own)) / priceOfCandidates(candidates) / sumOf(all, (machine) => machine.pricePerHour);
    const disturbedShare = sumOf(own, ({ machine }) => disruptionCostOf(machine)) / sumOf(all, disruptionCostOf);
    if (savedShare < disturbedShare * BALANCED_RATIO)
      return `under Balanced, the saving is too small a share of NodePool ${pool.name} for the pods that it would move`;
  }
  return undefined;
}

/** One for the node, and about one for each pod. */
export function disruptionCostOf(machine: Machine): number {
  return 1 + sumOf(reschedulablePods(machine.pods), evictionCost);
}

/** Karpenter's weights, so that priorities and deletion costs tuned for it keep their meaning. */
function evictionCost({ metadata, spec }: Pod): number {
  const deletionCost = Number(metadata.annotations?.['controller.kubernetes.io/pod-deletion-cost']) || 0;
  return Math.min(10, Math.max(0, 1 + deletionCost / 2 ** 27 + (spec.priority ?? 0) / 2 ** 25));
}
