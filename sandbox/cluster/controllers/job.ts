import { PODS } from '../../../functions/adapters/kube/kinds.ts';
import { isTrue } from '../../../shared/model/conditions.ts';
import { timestamp } from '../../../shared/model/duration.ts';
import type { Pod } from '../../../shared/model/kube.ts';
import { controllerOf } from '../../../shared/model/pods.ts';
import { keyOf } from '../../client/informer.ts';
import { JOBS, type Job } from '../kinds/types.ts';
import { isActive } from './indexes.ts';
import type { Manager } from './manager.ts';
import { podFor, reconcileWorkload } from './owned.ts';
import { inRemovalOrder } from './removal-order.ts';

const FIRST_BACKOFF_MS = 10_000;
const LONGEST_BACKOFF_MS = 600_000;

/** Kept here because a pod's outcome still counts after the pod is gone. */
interface Tally {
  succeeded: number;
  failed: number;
  failedInARow: number;
  notBeforeMs: number;
}

export function runJobs(manager: Manager): void {
  const tallies = new Map<string | undefined, Tally>();
  const scaledDown = new Set<string | undefined>();
  const enqueue = reconcileWorkload(manager, JOBS, PODS, (job) => {
    const tally = tallies.get(job.metadata.uid);
    if (!tally || isTrue(job, 'Complete') || isTrue(job, 'Failed')) return;
    const active = scale(job, tally);
    const outcome = outcomeOf(job, tally, active);
    manager.setStatus(JOBS, job, {
      active: active || undefined,
      succeeded: tally.succeeded || undefined,
      failed: tally.failed || undefined,
      conditions: outcome && [{ type: outcome, status: 'True', lastTransitionTime: timestamp(manager.now()) }],
    });
  });
  manager.watch(JOBS, (before, after, { metadata }) => {
    if (!before) tallies.set(metadata.uid, { succeeded: 0, failed: 0, failedInARow: 0, notBeforeMs: 0 });
    if (!after) tallies.delete(metadata.uid);
  });
  manager.watch(PODS, (before, after) => {
    if (before && after && isActive(before) && !isActive(after) && !scaledDown.delete(after.metadata.uid)) count(after);
  });

  /** A pod that is deleted or evicted counts as failed. */
  function count(pod: Pod): void {
    const uid = controllerOf(pod)?.uid;
    const tally = tallies.get(uid);
    if (!tally) return;
    if (pod.status?.phase === 'Succeeded') {
      Object.assign(tally, { succeeded: tally.succeeded + 1, failedInARow: 0, notBeforeMs: 0 });
      return;
    }
    const rules = (manager.indexes.find(uid)?.object as Job | undefined)?.spec.podFailurePolicy?.rules;
    const rule = rules?.find(({ onPodConditions }) => onPodConditions?.some(({ type }) => isTrue(pod, type)));
    if (rule?.action !== 'Ignore') tally.failed++;
    tally.notBeforeMs = manager.now() + Math.min(FIRST_BACKOFF_MS * 2 ** tally.failedInARow++, LONGEST_BACKOFF_MS);
  }

  /** Gives the number of active pods afterwards. */
  function scale(job: Job, tally: Tally): number {
    const { active } = manager.indexes.podCounts(job);
    const wanted = wantedPods(job, tally, active);
    if (active > wanted) {
      const pods = manager.indexes.controlledBy(job, PODS).filter(isActive);
      for (const pod of inRemovalOrder(pods, [], manager.now()).slice(0, active - wanted)) {
        scaledDown.add(pod.metadata.uid);
        manager.delete(PODS, pod);
      }
    }
    if (active < wanted && manager.now() < tally.notBeforeMs) {
      enqueue(keyOf(job), tally.notBeforeMs);
      return active;
    }
    for (let count = active; count < wanted; count++) manager.create(PODS, podFor(JOBS, job));
    return wanted;
  }
}

function wantedPods({ spec }: Job, { succeeded, failed }: Tally, active: number): number {
  if (spec.suspend || failed > spec.backoffLimit) return 0;
  if (spec.completions === undefined) return succeeded > 0 ? active : spec.parallelism;
  return Math.max(0, Math.min(spec.parallelism, spec.completions - succeeded));
}

function outcomeOf({ spec }: Job, { succeeded, failed }: Tally, active: number): 'Complete' | 'Failed' | undefined {
  if (failed > spec.backoffLimit) return 'Failed';
  return active === 0 && succeeded >= (spec.completions ?? 1) ? 'Complete' : undefined;
}
