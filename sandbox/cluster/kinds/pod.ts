import type { Condition, Pod, PodSpec } from '../../../shared/model/kube.ts';
import { isFinished } from '../../../shared/model/pods.ts';
import { setConditions } from '../../client/conditions.ts';
import { isEqual, withoutEmpty } from '../json.ts';
import type { Strategy } from '../storage/resource.ts';
import { admittedSpec } from './pod-admission.ts';
import { mapContainers, specProblems } from './pod-spec.ts';

export const podStrategy: Strategy<Pod> = {
  normalize: (pod) => (pod.spec?.schedulingGates?.length === 0 ? { ...pod, spec: withoutEmpty(pod.spec) } : pod),

  admit(given, store): Pod {
    const pod: Pod = { ...given, spec: admittedSpec(given, store), status: { phase: 'Pending' } };
    if (!pod.spec.schedulingGates) return pod;
    const gated: Condition = { type: 'PodScheduled', status: 'False', reason: 'SchedulingGated' };
    return { ...pod, status: statusWith(pod, gated, store.clock.now()) };
  },

  problems(pod, before): string[] {
    if (!before) return specProblems('spec', pod.spec);
    if (pod.spec === before.spec || isEqual(fixedPart(pod.spec, before), fixedPart(before.spec, before))) return [];
    return ['spec: Forbidden: pod updates may change only images, tolerations, scheduling gates and the deadline'];
  },

  gracePeriod(pod, requested): number {
    if (!pod.spec.nodeName || isFinished(pod)) return 0;
    const seconds = requested ?? pod.spec.terminationGracePeriodSeconds ?? 0;
    return seconds < 0 ? 1 : seconds;
  },
};

function fixedPart(spec: PodSpec, before: Pod): object {
  return {
    ...mapContainers(spec, (container) => ({ ...container, image: undefined })),
    tolerations: undefined,
    schedulingGates: undefined,
    activeDeadlineSeconds: undefined,
    ...(before.spec.schedulingGates && { nodeSelector: undefined, affinity: undefined }),
  };
}

export function statusWith({ status }: Pod, condition: Condition, nowMs: number): Pod['status'] {
  return { ...status, conditions: setConditions(status?.conditions, [condition], nowMs) };
}
