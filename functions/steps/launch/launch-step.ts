import type { Obstacle } from '../../../shared/lifecycle/initialization.ts';
import { isInService } from '../../../shared/model/claim-records.ts';
import { conditionOf } from '../../../shared/model/conditions.ts';
import type { NodeClaim } from '../../../shared/model/karpenter.ts';
import type { Condition } from '../../../shared/model/kube.ts';
import { isDeleting } from '../../../shared/model/pods.ts';
import { setClaimStatus } from '../../adapters/kube/claims.ts';
import { claimStep, failed, type Step, type StepContext, stop, type Verdict } from '../step.ts';

const STAGES = ['Launched', 'Registered', 'Initialized'] as const;
export type Stage = (typeof STAGES)[number];

/** The watcher has the planner register and seat a node as it arrives, so these looks are only the fallback. */
export const BOOT_POLL_SECONDS = 12;
export const NO_CAPACITY = 'InsufficientCapacity';
export const UNREADABLE = 'UnreadableRecord';

export function failureOf(claim: NodeClaim): Condition | undefined {
  return STAGES.map((stage) => conditionOf(claim, stage)).find((condition) => condition?.status === 'False');
}

export function sinceStageMs(context: StepContext, claim: NodeClaim, stage: Stage): number {
  const reached = conditionOf(claim, stage);
  return reached?.status === 'True' ? context.ports.clock.now() - Date.parse(reached.lastTransitionTime ?? '') : 0;
}

export function launchStep(run: (context: StepContext, claim: NodeClaim) => Promise<Verdict>): Step {
  return claimStep(async (context, claim) => {
    if (isDeleting(claim)) return stop('The claim is being deleted');
    if (isInService(claim)) return stop('The node is in service already');
    const failure = failureOf(claim);
    return failure ? failed(failure.message ?? '') : run(context, claim);
  });
}

/** Puts the cause on the claim first: only a claim that says it has failed is abandoned. */
export async function failLaunch(
  context: StepContext,
  claim: NodeClaim,
  stage: Stage,
  obstacle: Obstacle,
): Promise<Verdict> {
  const conditions = [stage, 'Ready'].map((type): Condition => ({ type, status: 'False', ...obstacle }));
  await setClaimStatus(context.kube, claim, context.ports.clock.now(), conditions);
  return failed(obstacle.message);
}
