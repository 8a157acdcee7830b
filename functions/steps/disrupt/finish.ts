// The two ways in which a move ends.

import { isSurged } from '../../../shared/guards/surge/record.ts';
import { isMoveOver } from '../../../shared/lifecycle/decide.ts';
import { cancelMove } from '../../../shared/lifecycle/ledger-changes.ts';
import { claimSummary } from '../../../shared/lifecycle/summaries.ts';
import { conditionOf } from '../../../shared/model/conditions.ts';
import { isDeleting } from '../../../shared/model/pods.ts';
import { deleteClaim, restoreClaim } from '../../adapters/kube/claims.ts';
import { warning } from '../../adapters/kube/events.ts';
import { updateLedger } from '../../adapters/kube/ledger.ts';
import { podsOnNode } from '../../adapters/kube/pods.ts';
import { undoSurge } from '../../adapters/kube/surge.ts';
import { wakePlanner } from '../../adapters/queues.ts';
import { ensureWorkflow } from '../../adapters/workflows.ts';
import { announce, done, pollSeconds, type Step, wait } from '../step.ts';
import { claimsNamed, moveOf } from './move-step.ts';

const POLL_SECONDS = 10;

export const removeNodes: Step = async (context) => {
  const { kube, ports, input } = context;
  const move = await moveOf(context);
  const claims = await claimsNamed(context, move?.claims ?? []);
  // The planner strikes a move out once its nodes have gone.
  if (!move || isMoveOver(move, claims)) {
    const replacedBy = (await claimsNamed(context, move?.replacements ?? [])).map(claimSummary);
    return done('The nodes are gone', { ...input.summary, ...(move ? { replacedBy } : context.previous.summary) });
  }
  for (const claim of claims.filter((each) => !isDeleting(each))) {
    await deleteClaim(kube, claim, `${move.reason}: ${move.detail} (move ${move.id})`);
    ports.metrics({ NodeClaimsDisrupted: 1 });
    const [deleted] = await claimsNamed(context, [claim.metadata.name]);
    if (deleted) await ensureWorkflow(ports, kube, 'terminate', deleted);
  }
  const note = claims
    .map((claim) => conditionOf(claim, 'Drained'))
    .find((drained) => drained?.status === 'Unknown')?.message;
  const replacedBy =
    context.previous.summary?.replacedBy ?? (await claimsNamed(context, move.replacements)).map(claimSummary);
  return {
    ...wait(pollSeconds(ports.clock.now() - move.startedAtMs, POLL_SECONDS), note ?? 'Removing the nodes'),
    summary: { replacedBy },
  };
};

export const rollBack: Step = async (context) => {
  const { kube, ports } = context;
  const cause = context.previous.note ?? 'its workflow failed';
  const move = await moveOf(context);
  const ledger = await updateLedger(kube, (current) =>
    cancelMove(current, context.input.subject.name, cause, ports.clock.now()),
  );
  if (ledger.moves.some(({ id }) => id === move?.id))
    return done(`${cause}. The drain has begun, so the planner sees it through`);
  for (const claim of await claimsNamed(context, move?.claims ?? [])) {
    const nodeName = ports.settings.policy.surgePods && !isDeleting(claim) ? claim.status?.nodeName : undefined;
    for (const pod of nodeName ? await podsOnNode(kube, nodeName) : [])
      if (isSurged(pod)) await undoSurge(kube, pod, ports.clock.now());
    await restoreClaim(kube, claim);
    await announce(context, claim, warning('DisruptionRolledBack', cause));
  }
  // It removes the replacements, but for any that other pods have come to need.
  await wakePlanner(ports, `move ${context.input.subject.name} was rolled back`);
  return done(`Rolled back: ${cause}`);
};
