import type { Catalog } from '../../shared/model/catalog.ts';
import { SECOND_MS } from '../../shared/model/duration.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { Compute } from '../adapters/compute.ts';
import type { Cluster } from '../adapters/eks.ts';
import { type KubeEvent, recordEvent } from '../adapters/kube/events.ts';
import { NODE_CLAIMS } from '../adapters/kube/kinds.ts';
import type { StepEvent, StepResult } from '../contracts/step-event.ts';
import type { Invocation, Ports } from '../ports.ts';

export type StepPorts = Ports<'eks' | 'ec2' | 's3' | 'sfn' | 'sqs'>;

export interface StepContext extends Cluster, StepEvent {
  ports: StepPorts;
  invocation: Invocation;
  compute: Compute;
  catalog(): Promise<Catalog>;
}

export type Verdict = Omit<StepResult, 'tasks'>;
export type Step = (context: StepContext) => Promise<Verdict>;

export const done = (note: string, summary?: Verdict['summary']): Verdict => ({
  outcome: 'done',
  waitSeconds: 0,
  note,
  summary,
});
export const stop = (note: string): Verdict => ({ outcome: 'stop', waitSeconds: 0, note });
export const failed = (note: string): Verdict => ({ outcome: 'failed', waitSeconds: 0, note });
export const wait = (seconds: number, note: string, waitingFor?: Verdict['waitingFor']): Verdict => ({
  outcome: 'wait',
  waitSeconds: Math.max(0, Math.ceil(seconds)),
  note,
  waitingFor,
});

/** Five minutes between looks costs two cents a day in state transitions. */
const LONGEST_WAIT_SECONDS = 300;

/** Looks often at first, and ever more rarely as a wait drags on. */
export function pollSeconds(elapsedMs: number, shortestSeconds: number): number {
  return Math.min(LONGEST_WAIT_SECONDS, Math.max(shortestSeconds, elapsedMs / SECOND_MS / 30));
}

/** A step on the execution's claim, read afresh. */
export function claimStep(run: (context: StepContext, claim: NodeClaim) => Promise<Verdict>): Step {
  return async (context) => {
    const { name, uid } = context.input.subject;
    const claim = await context.kube.get(NODE_CLAIMS, { name });
    return claim && claim.metadata.uid === uid ? run(context, claim) : stop(`NodeClaim ${name} is gone`);
  };
}

export function announce(context: StepContext, claim: NodeClaim, event: KubeEvent): Promise<void> {
  return recordEvent(context.kube, context.ports.clock.now(), NODE_CLAIMS, claim, event);
}
