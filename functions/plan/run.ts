import { withoutNewWork } from '../../shared/handover/record.ts';
import { decide } from '../../shared/lifecycle/decide.ts';
import { hasInterruptionDeadline } from '../../shared/lifecycle/drain.ts';
import { cancelMove, markSpotUnavailable, RECLAIMED_MS } from '../../shared/lifecycle/ledger-changes.ts';
import { describeBlocker } from '../../shared/messages/blockers.ts';
import { SECOND_MS } from '../../shared/model/duration.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import { ANNOTATION } from '../../shared/model/names.ts';
import { randomName } from '../../shared/simulation/new-claim.ts';
import { buildSnapshot } from '../../shared/snapshot/build.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { isHandingBack, whyKarpentersClaims, whyObserving } from '../adapters/handover.ts';
import { readLedger } from '../adapters/kube/ledger.ts';
import { refreshClusterObjects } from '../adapters/kube/read-cluster.ts';
import { ClusterTooLarge } from '../adapters/kube/size-limit.ts';
import { wakePlanner } from '../adapters/queues.ts';
import { errorMessage } from '../adapters/retry.ts';
import { DamagedRecordError } from '../adapters/stored-record.ts';
import { act } from './act.ts';
import { reportCapacity } from './capacity.ts';
import { Committer, Superseded } from './commit.ts';
import type { PlanContext } from './context.ts';
import { releaseClaimsLostWithCrd } from './crds.ts';
import { checkHealth, noticeEndedInstances } from './health.ts';
import { reportHalt, reportHeartbeat } from './heartbeat.ts';
import { tendMachines } from './machines.ts';
import { announceRollback, tendMoves } from './moves.ts';
import { markNextToGo } from './next-to-go.ts';
import { observe } from './observe.ts';
import { sweepInstances } from './orphans.ts';
import { report } from './report.ts';
import { demoteNodes, leaveEndingBlocks } from './reservations.ts';

/** A storm's notices arrive over a second or two. Buying at the first would buy into pools that the last names. */
const GATHERING_MS = 2 * SECOND_MS;

/** Read, decide, commit, act; then the upkeep, so that it never delays a launch. */
export async function runPlan(context: PlanContext): Promise<void> {
  const startedAtMs = context.ports.clock.now();
  try {
    await planOnce(context);
    context.ports.metrics({ PlanSeconds: (context.ports.clock.now() - startedAtMs) / SECOND_MS });
  } catch (error) {
    if (error instanceof ClusterTooLarge || error instanceof DamagedRecordError)
      await reportHalt(context, error.message);
    if (!(error instanceof Superseded)) throw error;
    context.ports.logger.warn('Another planner committed first, so this plan is dropped');
    await wakePlanner(context.ports, 'two plans overlapped');
  }
}

async function planOnce(context: PlanContext, mayGather = true): Promise<void> {
  const { ports, kube, catalog, news } = context;
  // Before the claims, so that an instance is never newer than the list that should hold its claim.
  const listing = news.isSweep
    ? await context.compute.list().then(
        (instances) => ({ instances }),
        (error: unknown) => ({ error }),
      )
    : undefined;
  const committer = new Committer(context, await readLedger(kube));
  const forbidden = await whyObserving(ports, kube);
  if (!forbidden) await committer.finishIntents();
  const isEnding = !forbidden && (await isHandingBack(kube));
  const objects = await refreshClusterObjects(ports, kube);
  if (mayGather && objects.nodeClaims.some((claim) => isJustInterrupted(claim, ports.clock.now()))) {
    await ports.clock.sleep(GATHERING_MS);
    return planOnce(context, false);
  }
  const look = (): Snapshot =>
    buildSnapshot({
      objects,
      catalog,
      // The notice's own entry may have failed, or be newer than our read of the ledger.
      ledger: markSpotUnavailable(
        committer.ledger,
        objects.nodeClaims.filter(hasInterruptionDeadline),
        ports.clock.now() + RECLAIMED_MS,
      ),
      nowMs: ports.clock.now(),
      policy: ports.settings.policy,
      cache: ports.cache,
    });
  const nameFor = (prefix: string): string => randomName(prefix, ports.random);

  let snapshot = look();
  const observing = forbidden ?? whyKarpentersClaims(objects.nodeClaims);
  if (observing) return observe(context, committer, snapshot, observing);
  if (await releaseClaimsLostWithCrd(context, snapshot)) return wakePlanner(ports, 'claims were lost with a CRD');
  let decision = decide(snapshot, news.proposals, nameFor);
  while (decision.cancelled.length > 0) {
    for (const { move, blocker } of decision.cancelled) {
      const cause = describeBlocker(blocker);
      await committer.commit((ledger) => cancelMove(ledger, move.id, cause, snapshot.nowMs) ?? ledger);
      await announceRollback(context, snapshot, move, cause);
    }
    snapshot = look();
    decision = decide(snapshot, news.proposals, nameFor);
  }

  const halts: string[] = [];
  const duties = [
    () => act(context, committer, snapshot, isEnding ? withoutNewWork(decision) : decision),
    () => markNextToGo(context, committer, snapshot, decision.admitted),
    () => tendMoves(context, committer, snapshot),
    () => tendMachines(context, committer, snapshot, decision.packing),
    () => report(context, snapshot, decision.packing),
    () => reportCapacity(context, snapshot, decision),
    async () => {
      if (listing && 'error' in listing) throw new Error(`Could not list instances: ${errorMessage(listing.error)}`);
      if (!listing) return;
      await noticeEndedInstances(context, snapshot, listing.instances);
      halts.push(...(await sweepInstances(context, committer, snapshot, listing.instances)));
    },
    async () => news.isSweep && leaveEndingBlocks(context, snapshot),
    async () => listing && 'instances' in listing && demoteNodes(context, snapshot, listing.instances),
    async () => news.isSweep && halts.push(...(await checkHealth(context, snapshot))),
    async () => news.isSweep && reportHeartbeat(context, snapshot, halts),
  ];
  await performAll(duties);
}

function isJustInterrupted({ metadata }: NodeClaim, nowMs: number): boolean {
  return nowMs - Date.parse(metadata.annotations?.[ANNOTATION.interruptedAt] ?? '') < GATHERING_MS;
}

/** One duty's failure stops no other, unless it shows that this planner's view is out of date. */
async function performAll(duties: readonly (() => Promise<unknown>)[]): Promise<void> {
  const failures: unknown[] = [];
  for (const duty of duties) {
    await duty().catch((error: unknown) => {
      if (error instanceof Superseded) throw error;
      failures.push(error);
    });
  }
  if (failures.length > 0) throw failures[0];
}
