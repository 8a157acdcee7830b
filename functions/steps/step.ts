import type { Catalog } from '../../shared/model/catalog.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { Condition } from '../../shared/model/kube.ts';
import type { Compute } from '../adapters/compute.ts';
import type { Cluster } from '../adapters/eks.ts';
import { type StatusFields, setClaimStatus } from '../adapters/kube/claims.ts';
import { type KubeEvent, recordEvent } from '../adapters/kube/events.ts';
import { NODE_CLAIMS } from '../adapters/kube/kinds.ts';
import type { StepEvent } from '../contracts/step-event.ts';
import type { Invocation, Ports } from '../ports.ts';
import { type Result, stop } from './result.ts';

export type StepPorts = Ports<'eks' | 'ec2' | 's3' | 'sfn' | 'sqs'>;

export interface StepContext extends Cluster, StepEvent {
  ports: StepPorts;
  invocation: Invocation;
  compute: Compute;
  catalog(): Promise<Catalog>;
}

export type Step = (context: StepContext) => Promise<Result>;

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
