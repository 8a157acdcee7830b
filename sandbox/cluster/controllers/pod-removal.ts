// The two ways in which the control plane itself takes pods off a node.
import { NODES, PODS } from '../../../functions/adapters/kube/kinds.ts';
import type { Pod, Taint } from '../../../shared/model/kube.ts';
import { isDeleting, isFinished } from '../../../shared/model/pods.ts';
import { tolerates } from '../../../shared/model/selectors.ts';
import { keyOf } from '../../client/informer.ts';
import { statusWith } from '../kinds/pod.ts';
import type { Manager } from './manager.ts';

/** The real collector looks every 20 seconds, and then waits 40 in case the node comes back. */
const MISSING_NODE_MS = 50_000;

export function runPodCollector(manager: Manager): void {
  const missingNodes = new Set<string>();
  manager.watch(NODES, (_before, after, { metadata }) => {
    if (!after) collectLater(metadata.name);
  });
  manager.watch(PODS, (before, after) => {
    const nodeName = after?.spec.nodeName;
    if (nodeName && !before?.spec.nodeName && !manager.store.get(NODES, nodeName)) collectLater(nodeName);
  });

  function collectLater(nodeName: string): void {
    if (missingNodes.has(nodeName) || manager.indexes.podsOn(nodeName).length === 0) return;
    missingNodes.add(nodeName);
    manager.timers.after(MISSING_NODE_MS, () => {
      missingNodes.delete(nodeName);
      if (manager.store.get(NODES, nodeName)) return;
      for (const pod of manager.indexes.podsOn(nodeName)) {
        const status = disruptedStatus(pod, 'DeletionByPodGC', manager.now());
        if (!isFinished(pod)) manager.setStatus(PODS, pod, { ...status, phase: 'Failed' });
        manager.delete(PODS, pod, { gracePeriodSeconds: 0 });
      }
    });
  }
}

/** NoExecute taints delete pods outright: no budget is asked. */
export function runTaintEviction(manager: Manager): void {
  const taintedSince = new Map<string | undefined, number>();
  const noExecuteTaintsOf = ({ spec }: Pod): Taint[] =>
    manager.store.get(NODES, spec.nodeName ?? '')?.spec?.taints?.filter(({ effect }) => effect === 'NoExecute') ?? [];
  const enqueue = manager.reconcile(PODS, (pod) => {
    const seconds = Math.min(...noExecuteTaintsOf(pod).map((taint) => toleratedSeconds(pod, taint)));
    if (isDeleting(pod) || seconds === Number.POSITIVE_INFINITY) {
      taintedSince.delete(pod.metadata.uid);
      return;
    }
    const sinceMs = taintedSince.get(pod.metadata.uid) ?? manager.now();
    taintedSince.set(pod.metadata.uid, sinceMs);
    if (manager.now() < sinceMs + seconds * 1000) {
      enqueue(keyOf(pod), sinceMs + seconds * 1000);
      return;
    }
    manager.setStatus(PODS, pod, disruptedStatus(pod, 'DeletionByTaintManager', manager.now()));
    manager.delete(PODS, pod);
  });
  const consider = (pod: Pod): void => {
    if (taintedSince.has(pod.metadata.uid) || noExecuteTaintsOf(pod).length > 0) enqueue(keyOf(pod));
  };
  manager.watch(NODES, (before, after, { metadata }) => {
    if (before?.spec?.taints !== after?.spec?.taints) manager.indexes.podsOn(metadata.name).forEach(consider);
  });
  manager.watch(PODS, (before, after, { metadata }) => {
    if (!after) taintedSince.delete(metadata.uid);
    else if (after.spec.nodeName && before?.spec !== after.spec) consider(after);
  });
}

function toleratedSeconds({ spec }: Pod, taint: Taint): number {
  const toleration = spec.tolerations?.find((each) => tolerates([each], taint));
  return toleration ? (toleration.tolerationSeconds ?? Number.POSITIVE_INFINITY) : 0;
}

function disruptedStatus(pod: Pod, reason: string, nowMs: number): Pod['status'] {
  return statusWith(pod, { type: 'DisruptionTarget', status: 'True', reason }, nowMs);
}
