import { increase, remember } from '../model/cache.ts';
import { groupBy } from '../model/collections.ts';
import type { Pod, PodDisruptionBudget } from '../model/kube.ts';
import { TAINT } from '../model/names.ts';
import { isDaemonPod, isDeleting, isFinished, isMirrorPod, isReady, keyOf, namespaceOf } from '../model/pods.ts';
import { matchesSelector, tolerates } from '../model/selectors.ts';
import { LabelIndex } from '../scheduling/label-index.ts';
import type { ClusterObjects, Machine, Snapshot } from '../snapshot/types.ts';
import { willSurge } from './surge/progress.ts';

interface Coverage {
  byNamespace: Map<string, LabelIndex<PodDisruptionBudget>>;
  byPod: WeakMap<Pod, PodDisruptionBudget[]>;
}

const coverages = new WeakMap<ClusterObjects, Coverage>();

/** Counts evictions against PodDisruptionBudgets as the Eviction API would, starting with the drains in flight. */
export class PdbTally {
  private readonly spent = new Map<PodDisruptionBudget, number>();
  private readonly coverage: Coverage;

  constructor(
    private readonly snapshot: Snapshot,
    ignored: readonly Machine[] = [],
  ) {
    const { objects, machines } = snapshot;
    this.coverage = remember(coverages, objects, () => ({
      byNamespace: new Map(
        [...groupBy(objects.podDisruptionBudgets, namespaceOf)].map(([namespace, budgets]) => [
          namespace,
          new LabelIndex(budgets, ({ spec }) => spec.selector),
        ]),
      ),
      byPod: new WeakMap(),
    }));
    for (const machine of machines) if (machine.phase === 'leaving' && !ignored.includes(machine)) this.spend(machine);
  }

  /** A node's first eviction must be allowed now. Its others follow one by one, as successors become Ready. */
  refusal(machine: Machine): string | undefined {
    for (const pod of machine.pods) {
      const [budget, another] = this.budgetsOf(pod);
      if (!budget) continue;
      if (another)
        return `pod ${keyOf(pod)} is under two PDBs, ${keyOf(budget)} and ${keyOf(another)}, and the Eviction API refuses such a pod`;
      if (this.isFree(pod, budget)) continue;
      const allowed = allowedBy(budget);
      if (allowed <= 0) return `PDB ${keyOf(budget)} allows no disruption of pod ${keyOf(pod)}`;
      if (allowed <= (this.spent.get(budget) ?? 0))
        return `what PDB ${keyOf(budget)} allows is taken by other nodes that are leaving`;
    }
    return undefined;
  }

  spend(machine: Machine): void {
    for (const pod of machine.pods)
      for (const budget of this.budgetsOf(pod)) if (!this.isFree(pod, budget)) increase(this.spent, budget, 1);
  }

  /** A successor that is Ready first adds the one disruption that its forerunner takes. */
  private isFree(pod: Pod, budget: PodDisruptionBudget): boolean {
    const { status } = budget;
    const isWhole = status !== undefined && status.currentHealthy >= status.desiredHealthy;
    return isExempt(pod, budget) || (isWhole && willSurge(pod, this.snapshot));
  }

  private budgetsOf(pod: Pod): PodDisruptionBudget[] {
    return remember(this.coverage.byPod, pod, () => {
      const budgets = isJudged(pod) ? this.coverage.byNamespace.get(namespaceOf(pod)) : undefined;
      return budgets?.selecting(pod.metadata.labels) ?? [];
    });
  }
}

/** Tells without a snapshot that an eviction would be refused. */
export function exhaustedBudgetOf(pod: Pod, budgets: readonly PodDisruptionBudget[]): PodDisruptionBudget | undefined {
  if (!isJudged(pod)) return undefined;
  return budgets.find(
    (budget) =>
      namespaceOf(budget) === namespaceOf(pod) &&
      matchesSelector(budget.spec.selector, pod.metadata.labels) &&
      !isExempt(pod, budget) &&
      allowedBy(budget) <= 0,
  );
}

/** The API lets pods that are not running go whatever their budget, and a drain leaves agents that would come back. */
function isJudged(pod: Pod): boolean {
  if (isFinished(pod) || isDeleting(pod) || isMirrorPod(pod) || pod.status?.phase === 'Pending') return false;
  return !isDaemonPod(pod) || !tolerates(pod.spec.tolerations, { key: TAINT.disrupted, effect: 'NoSchedule' });
}

function isExempt(pod: Pod, { spec, status }: PodDisruptionBudget): boolean {
  if (isReady(pod)) return false;
  if (spec.unhealthyPodEvictionPolicy === 'AlwaysAllow') return true;
  return status !== undefined && status.desiredHealthy > 0 && status.currentHealthy >= status.desiredHealthy;
}

function allowedBy({ metadata, status }: PodDisruptionBudget): number {
  const isStale = (status?.observedGeneration ?? Infinity) < (metadata.generation ?? 0);
  return isStale ? 0 : (status?.disruptionsAllowed ?? 0);
}
