import type { Catalog } from '../../shared/model/catalog.ts';
import { SECOND_MS } from '../../shared/model/duration.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { Condition } from '../../shared/model/kube.ts';
import type { Compute } from '../adapters/compute.ts';
import type { Cluster } from '../adapters/eks.ts';
import type { StatusFields } from '../adapters/kube/claims.ts';
import { setClaimStatus } from '../adapters/kube/claims.ts';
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

export type Result = Omit<StepResult, 'tasks'>;
type Summary = Result['summary'];
export type Step = (context: StepContext) => Promise<Result>;

export const done = (note: string, summary?: Summary): Result => ({ outcome: 'done', waitSeconds: 0, note, summary });
export const stop = (note: string): Result => ({ outcome: 'stop', waitSeconds: 0, note });
export const failed = (note: string): Result => ({ outcome: 'failed', waitSeconds: 0, note });
export const wait = (seconds: number, note: string, waitingFor?: Result['waitingFor']): Result => ({
  outcome: 'wait',
  waitSeconds: Math.max(0, Math.ceil(seconds)),
  note,
  waitingFor,
});

/** Five minutes between polls costs two cents a day in state transitions. */
const LONGEST_WAIT_SECONDS = 300;

/** Polls often at first, and ever more rarely as a wait drags on. */
export function pollSeconds(elapsedMs: number, shortestSeconds: number): number {
  return Math.min(LONGEST_WAIT_SECONDS, Math.max(shortestSeconds, elapsedMs / SECOND_MS / 30));
}

/** A step on the execution's claim, read afresh. */
export function claimStep(run: (context: StepContext, claim: NodeClaim) => Promise<Result>): Step {
  return async (context) => {
    const { name, uid } = context.input.subject;
    const claim = await context.kube.get(NODE_CLAIMS, { name });
    return claim && claim.metadata.uid === uid ? run(context, claim) : stop(`NodeClaim ${name} is gone`);
  };
}

export function setConditions(
  { kube, ports }: StepContext,
  claim: NodeClaim,
  conditions: readonly Condition[],
  fields?: StatusFields,
): Promise<unknown> {
  return setClaimStatus(kube, claim, ports.clock.now(), conditions, fields);
}

export function recordClaimEvent(context: StepContext, claim: NodeClaim, event: KubeEvent): Promise<void> {
  return recordEvent(context.kube, context.ports.clock.now(), NODE_CLAIMS, claim, event);
}
