import type { NodeClaim } from '../../../shared/model/karpenter.ts';
import { isDeleting } from '../../../shared/model/pods.ts';
import { type Result, stop } from '../result.ts';
import { claimStep, type Step, type StepContext } from '../step.ts';

/** Starting Terminate by hand ends nothing: only deleting the claim does. */
export function terminateStep(run: (context: StepContext, claim: NodeClaim) => Promise<Result>): Step {
  return claimStep(async (context, claim) =>
    isDeleting(claim) ? run(context, claim) : stop('The claim is not being deleted'),
  );
}
