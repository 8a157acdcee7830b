import { type Chore, choresOf, isCordonOver } from '../../shared/lifecycle/next-actions.ts';
import { finalizerAddition, uncordon } from '../../shared/lifecycle/node-patches.ts';
import { logFieldsOf } from '../../shared/lifecycle/summaries.ts';
import type { NodeClaim } from '../../shared/model/node-claim.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import type { Packing } from '../../shared/packing/types.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { deleteClaim, deleteClaimByDeadline, restoreClaim } from '../adapters/kube/claims.ts';
import { NODE_CLAIMS, NODES } from '../adapters/kube/kinds.ts';
import { startLaunches } from '../adapters/launches.ts';
import { ensureWorkflow, recordedExecution } from '../adapters/workflows.ts';
import type { Committer } from './commit.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

/** DescribeExecution's bucket holds 250 in smaller Regions, and a late sweep can run just before the next. */
const MOST_QUESTIONS = 100;

export async function tendMachines(
  context: PlanContext,
  committer: Committer,
  snapshot: Snapshot,
  packing: Packing,
): Promise<void> {
  // A move that began during this pass may have tainted its nodes already.
  const moving = new Set(committer.ledger.moves.flatMap((move) => move.claims));
  const chores = choresOf(snapshot, packing).filter(
    (chore) => chore.kind !== 'restore' || !moving.has(chore.claim.metadata.name),
  );
  // A move that a later planner began would look like a stray taint and a needless replacement.
  if (chores.some(({ kind }) => kind === 'restore' || kind === 'delete' || kind === 'repair'))
    await committer.confirm();
  const launching = chores.flatMap((chore) => (chore.kind === 'launch' ? [chore.claim] : []));
  const tasks = [
    () => startLaunches(context.ports, context.kube, launching),
    ...withFewQuestions(context, chores).map((chore) => () => perform(context, snapshot, chore)),
  ];
  await forEachLimited(tasks, CONCURRENT_WRITES, (task) => task());
}

/** Of more running workflows than a sweep may ask after, each sweep takes another sample. */
function withFewQuestions({ ports }: PlanContext, chores: readonly Chore[]): Chore[] {
  const isQuestion = (chore: Chore): boolean =>
    (chore.kind === 'launch' || chore.kind === 'terminate') &&
    recordedExecution(ports, chore.kind, chore.claim) !== undefined;
  const share = MOST_QUESTIONS / chores.filter(isQuestion).length;
  return chores.filter((chore) => share >= 1 || !isQuestion(chore) || ports.random() < share);
}

async function perform(context: PlanContext, snapshot: Snapshot, chore: Chore): Promise<unknown> {
  const { kube, ports } = context;
  switch (chore.kind) {
    case 'release':
      ports.logger.warn('Lifted a hold that had expired', { node: chore.node.metadata.name });
      return kube.update(NODES, chore.node, (node) =>
        isCordonOver(node, snapshot.nowMs) ? uncordon(node) : undefined,
      );
    case 'restore':
      return restoreClaim(kube, chore.claim);
    case 'guard':
      await kube.update(NODE_CLAIMS, chore.claim, finalizerAddition);
      return chore.node && kube.update(NODES, chore.node, finalizerAddition);
    case 'own':
      return kube.update(NODE_CLAIMS, chore.claim, () => ({ metadata: chore.metadata }));
    case 'launch':
      return recordedExecution(ports, 'launch', chore.claim) && supervise(context, 'launch', chore.claim);
    case 'terminate':
      return supervise(context, 'terminate', chore.claim);
    case 'repair':
      await deleteClaimByDeadline(kube, chore.claim, chore.reason, chore.deadlineMs);
      return startTerminating(context, chore.claim, chore.reason);
    case 'delete':
      await deleteClaim(kube, chore.claim, chore.reason);
      return startTerminating(context, chore.claim, chore.reason);
  }
}

/** Asking after running executions is left to the sweep, to spare DescribeExecution's small bucket. */
async function supervise(
  { ports, kube, news }: PlanContext,
  workflow: 'launch' | 'terminate',
  claim: NodeClaim,
): Promise<string | undefined> {
  const isDue = news.isSweep || !recordedExecution(ports, workflow, claim);
  return isDue ? ensureWorkflow(ports, kube, workflow, claim) : undefined;
}

async function startTerminating(context: PlanContext, claim: NodeClaim, reason: string): Promise<void> {
  const deleted = await context.kube.get(NODE_CLAIMS, claim.metadata);
  const execution = deleted && isDeleting(deleted) ? await supervise(context, 'terminate', deleted) : undefined;
  context.ports.logger.info('Deleted a NodeClaim', { ...logFieldsOf(claim), execution, reason });
}
