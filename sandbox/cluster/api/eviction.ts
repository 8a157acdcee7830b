import { DISRUPTION_BUDGETS, PODS, type Ref } from '../../../functions/adapters/kube/kinds.ts';
import { isTrue } from '../../../shared/model/conditions.ts';
import { timestamp } from '../../../shared/model/duration.ts';
import type { KubeObject, Pod, PodDisruptionBudget } from '../../../shared/model/kube.ts';
import { isDeleting, isFinished } from '../../../shared/model/pods.ts';
import { matchesSelector } from '../../../shared/model/selectors.ts';
import { statusWith } from '../kinds/pod.ts';
import { ApiError } from '../storage/errors.ts';
import type { DeleteOptions } from './deletion.ts';
import { checkPreconditions, type Registry } from './registry.ts';

const UNPROCESSED_RETRY_SECONDS = 10;

export interface Eviction extends KubeObject {
  deleteOptions?: DeleteOptions;
}

export function evict(registry: Registry, ref: Ref, { deleteOptions = {} }: Eviction): void {
  const pod = registry.require(PODS, ref);
  const budget = pdbOf(registry, pod);
  // The real server also decrements the PDB before it looks at the preconditions.
  if (budget) decrementPdb(registry, budget, pod);
  checkPreconditions(PODS, pod, deleteOptions.preconditions);
  const condition = { type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' } as const;
  registry.store.put(registry.resourceOf(PODS), {
    ...pod,
    status: statusWith(pod, condition, registry.store.clock.now()),
  });
  registry.delete(PODS, ref, { ...deleteOptions, preconditions: undefined });
}

/** The PDB that this eviction counts against, if any. */
function pdbOf(registry: Registry, pod: Pod): PodDisruptionBudget | undefined {
  if (isDeleting(pod) || isFinished(pod) || pod.status?.phase === 'Pending') return undefined;
  const [budget, second] = registry.store
    .list(DISRUPTION_BUDGETS, pod.metadata.namespace)
    .filter(({ spec }) => matchesSelector(spec.selector, pod.metadata.labels));
  if (second)
    throw new ApiError(
      500,
      undefined,
      'This pod has more than one PodDisruptionBudget, which eviction does not support.',
    );
  if (!budget || isTrue(pod, 'Ready')) return budget;
  const { currentHealthy = 0, desiredHealthy = 0 } = budget.status ?? {};
  const isHealthy = desiredHealthy > 0 && currentHealthy >= desiredHealthy;
  return isHealthy || budget.spec.unhealthyPodEvictionPolicy === 'AlwaysAllow' ? undefined : budget;
}

function decrementPdb(registry: Registry, budget: PodDisruptionBudget, pod: Pod): void {
  const { status, metadata } = budget;
  if (!status || (status.observedGeneration ?? 0) < (metadata.generation ?? 0))
    throw refusal(`The disruption budget ${metadata.name} is still being processed`, UNPROCESSED_RETRY_SECONDS);
  if (status.disruptionsAllowed <= 0)
    throw refusal(
      `The disruption budget ${metadata.name} needs ${status.desiredHealthy} healthy pods and has ${status.currentHealthy} currently`,
    );
  const disruptedPods = { ...status.disruptedPods, [pod.metadata.name]: timestamp(registry.store.clock.now()) };
  const decremented = {
    ...budget,
    status: { ...status, disruptionsAllowed: status.disruptionsAllowed - 1, disruptedPods },
  };
  registry.update(DISRUPTION_BUDGETS, metadata, () => decremented, 'status');
}

function refusal(message: string, retryAfterSeconds?: number): ApiError {
  return new ApiError(429, 'TooManyRequests', "Cannot evict pod as it would violate the pod's disruption budget.", {
    causes: [{ reason: 'DisruptionBudget', message }],
    retryAfterSeconds,
  });
}
