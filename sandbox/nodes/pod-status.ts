import { timestamp } from '../../shared/model/duration.ts';
import type { Condition, Container, Pod } from '../../shared/model/kube.ts';
import { setConditions } from '../client/conditions.ts';

export type PodState = 'creating' | 'running' | 'ready' | 'succeeded' | 'failed';

const PHASES = { creating: 'Pending', running: 'Running', ready: 'Running', succeeded: 'Succeeded', failed: 'Failed' };
const KILLED_BY_SIGTERM = 143;

/** A pod's status in one state. A list in a merge patch is replaced whole, so each is complete. */
export function statusAt(state: PodState, pod: Pod, nowMs: number): object {
  const startTime = pod.status?.startTime ?? timestamp(nowMs);
  const condition = (type: string, isTrue: boolean): Condition => ({ type, status: isTrue ? 'True' : 'False' });
  const conditions = [
    condition('PodScheduled', true),
    condition('Initialized', state !== 'creating' || !pod.spec.initContainers?.length),
    condition('ContainersReady', state === 'ready'),
    condition('Ready', state === 'ready'),
  ];
  const initState = ({ restartPolicy }: Container): PodState =>
    state === 'creating' || restartPolicy === 'Always' ? state : 'succeeded';
  return {
    phase: PHASES[state],
    startTime,
    conditions: setConditions(pod.status?.conditions, conditions, nowMs),
    containerStatuses: pod.spec.containers.map((container) => containerStatus(state, container, startTime)),
    ...(pod.spec.initContainers && {
      initContainerStatuses: pod.spec.initContainers.map((one) => containerStatus(initState(one), one, startTime)),
    }),
  };
}

function containerStatus(state: PodState, { name, image = '' }: Container, startedAt: string): object {
  const states = {
    creating: { waiting: { reason: 'ContainerCreating' } },
    running: { running: { startedAt } },
    ready: { running: { startedAt } },
    succeeded: { terminated: { exitCode: 0, reason: 'Completed', startedAt } },
    failed: { terminated: { exitCode: KILLED_BY_SIGTERM, reason: 'Error', startedAt } },
  };
  const started = state === 'running' || state === 'ready';
  return { name, image, imageID: '', restartCount: 0, started, ready: state === 'ready', state: states[state] };
}
