import type { Pod, PodDisruptionBudget } from '../../shared/model/kube.ts';
import { isFinished, isReady, keyOf } from '../../shared/model/pods.ts';
import { matchesSelector } from '../../shared/model/selectors.ts';
import { type Expansion, wantedPods } from './workloads.ts';

/** Fills in what the disruption controller would. Fields of a given status take precedence. */
export function withBudgetStatus(
  budget: PodDisruptionBudget,
  allPods: Pod[],
  owners: Expansion['owners'],
): PodDisruptionBudget {
  const { selector, minAvailable = 0, maxUnavailable } = budget.spec;
  const pods = allPods.filter(
    (pod) =>
      pod.metadata.namespace === budget.metadata.namespace &&
      !isFinished(pod) &&
      matchesSelector(selector, pod.metadata.labels),
  );
  const expectedPods = expectedCount(pods, owners);
  const share = (amount: number | string): number => podsMeantBy(amount, expectedPods);
  const desiredHealthy =
    maxUnavailable === undefined ? share(minAvailable) : Math.max(0, expectedPods - share(maxUnavailable));
  const currentHealthy = pods.filter(isReady).length;
  const disruptionsAllowed = Math.max(0, currentHealthy - desiredHealthy);
  const observedGeneration = budget.metadata.generation;
  const computed = { expectedPods, desiredHealthy, currentHealthy, disruptionsAllowed, observedGeneration };
  return { ...budget, status: { ...computed, ...budget.status } };
}

/** Kubernetes rounds a percentage up. */
export function podsMeantBy(amount: number | string, pods: number): number {
  return typeof amount === 'number' ? amount : Math.ceil((Number.parseInt(amount, 10) * pods) / 100);
}

/** The scale of the pods' workloads. A pod whose workload is not in the input counts as one. */
function expectedCount(pods: Pod[], owners: Expansion['owners']): number {
  const workloads = pods.map((pod) => owners.get(keyOf(pod)));
  const scales = [...new Set(workloads)].map((workload) => (workload ? wantedPods(workload) : 0));
  return scales.reduce((sum, scale) => sum + scale, workloads.filter((workload) => !workload).length);
}
