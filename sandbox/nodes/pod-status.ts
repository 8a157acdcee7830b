import { timestamp } from '../../shared/model/duration.ts';
import type { Condition, Container, Pod } from '../../shared/model/kube.ts';
import { setConditions } from '../client/conditions.ts';

export type Stage = 'creating' | 'running' | 'ready' | 'succeeded' | 'failed';

const PHASES = { creating: 'Pending', running: 'Running', ready: 'Running', succeeded: 'Succeeded', failed: 'Failed' };
const KILLED_BY_SIGTERM = 143;

/** A pod's status at one stage of its life. A list in a merge patch is replaced whole, so each is complete. */
export function statusAt(stage: Stage, pod: Pod, nowMs: number): object {
  const startTime = pod.status?.startTime ?? timestamp(nowMs);
  const condition = (type: string, isTrue: boolean): Condition => ({ type, status: isTrue ? 'True' : 'False' });
  const conditions = [
    condition('PodScheduled', true),
    condition('Initialized', stage !== 'creating' || !pod.spec.initContainers?.length),
    condition('ContainersReady', stage === 'ready'),
    condition('Ready', stage === 'ready'),
  ];
  const initStage = ({ restartPolicy }: Container): Stage =>
    stage === 'creating' || restartPolicy === 'Always' ? stage : 'succeeded';
  return {
    phase: PHASES[stage],
    startTime,
    conditions: setConditions(pod.status?.conditions, conditions, nowMs),
    containerStatuses: pod.spec.containers.map((container) => containerStatus(stage, container, startTime)),
    ...(pod.spec.initContainers && {
      initContainerStatuses: pod.spec.initContainers.map((one) => containerStatus(initStage(one), one, startTime)),
    }),
  };
}

function containerStatus(stage: Stage, { name, image = '' }: Container, startedAt: string): object {
  const states = {
    creating: { waiting: { reason: 'ContainerCreating' } },
    running: { running: { startedAt } },
    ready: { running: { startedAt } },
    succeeded: { terminated: { exitCode: 0, reason: 'Completed', startedAt } },
    failed: { terminated: { exitCode: KILLED_BY_SIGTERM, reason: 'Error', startedAt } },
  };
  const started = stage === 'running' || stage === 'ready';
  return { name, image, imageID: '', restartCount: 0, started, ready: stage === 'ready', state: states[stage] };
}
