// Acts on AWS's notices, whether an event brought them or the sweep found them.
import { deletedAtMs } from '../../shared/lifecycle/drain.ts';
import type { InstanceNotice } from '../../shared/lifecycle/health.ts';
import { markSpotUnavailable, REBALANCED_MS, RECLAIMED_MS } from '../../shared/lifecycle/ledger-changes.ts';
import { disruptionTaint } from '../../shared/lifecycle/node-patches.ts';
import { logFieldsOf } from '../../shared/lifecycle/summaries.ts';
import { isTrue } from '../../shared/model/conditions.ts';
import { MINUTE_MS, SECOND_MS, timestamp } from '../../shared/model/duration.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import { ANNOTATION } from '../../shared/model/names.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import { within } from '../adapters/concurrency.ts';
import {
  annotateClaim,
  deleteClaim,
  deleteClaimByDeadline,
  earlierDeadline,
  nodeOfClaim,
} from '../adapters/kube/claims.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import { recordEvent } from '../adapters/kube/events.ts';
import { NODE_CLAIMS, NODES } from '../adapters/kube/kinds.ts';
import { updateLedger } from '../adapters/kube/ledger.ts';
import { wakePlanner } from '../adapters/queues.ts';
import { errorMessage } from '../adapters/retry.ts';
import { ensureWorkflow } from '../adapters/workflows.ts';
import type { Ports } from '../ports.ts';

type HeedPorts = Ports<'sfn' | 'sqs'>;

export interface Case {
  claim: NodeClaim;
  notice: InstanceNotice;
}

/** A drain that is older than this sleeps too long between its looks to meet a new deadline. */
const DROWSY_MS = 3 * MINUTE_MS;
/** How long a drain waits for the ledger. */
const SHUNNING_MS = 3 * SECOND_MS;
const EVENT_REASONS: Record<InstanceNotice['kind'], string> = {
  spot: 'SpotInterrupted',
  rebalance: 'SpotRebalanceRecommendation',
  reservation: 'CapacityReservationInterrupted',
  maintenance: 'InstanceUnhealthy',
  impaired: 'InstanceUnhealthy',
  stopped: 'InstanceTerminating',
};

/** Gives the cases that must be tried again. */
export async function handleNotices<T extends Case>(
  ports: HeedPorts,
  kube: KubeClient,
  all: readonly T[],
): Promise<T[]> {
  const cases = all.filter(isNews);
  const failures = new Set<T>();
  const attempt = (some: readonly T[], work: Promise<unknown>): Promise<unknown> =>
    work.catch((error: unknown) => {
      for (const one of some) {
        ports.logger.error('Could not act on a notice', { ...logFieldsOf(one.claim), cause: errorMessage(error) });
        failures.add(one);
      }
    });

  // First, so that no plan can see a claim leaving while its offering is still on sale. But the drains go on without it.
  const reclaimed = cases.filter(
    ({ notice }) => ['spot', 'reservation'].includes(notice.kind) || notice.mayBeReclaimed,
  );
  const atRisk = cases.filter(({ notice }) => notice.kind === 'rebalance' && ports.settings.policy.rebalance);
  const shunning =
    reclaimed.length + atRisk.length > 0
      ? attempt([...reclaimed, ...atRisk], shunPools(kube, reclaimed, atRisk, ports.clock.now()))
      : Promise.resolve();
  await within(ports.clock, SHUNNING_MS, shunning);

  const doomed = cases.filter(({ notice }) => notice.kind !== 'rebalance');
  await Promise.all([
    ...doomed.map((one) => attempt([one], evacuate(ports, kube, one))),
    shunning.then(() =>
      Promise.all(
        atRisk.filter((one) => !failures.has(one)).map((one) => attempt([one], markAtRisk(ports, kube, one))),
      ),
    ),
    ...cases.map((one) => announce(kube, ports.clock.now(), one)),
  ]);
  // Once for them all, so that their pods are packed together.
  if (doomed.length > 0) await attempt(doomed, wakePlanner(ports, 'AWS is taking instances back'));
  return [...failures];
}

/** The end of an instance that we terminated is no news, and Launch finds out best why one died before it joined. */
function isNews({ claim, notice }: Case): boolean {
  return notice.kind !== 'stopped' || (!isTrue(claim, 'Drained') && isTrue(claim, 'Registered'));
}

function shunPools(kube: KubeClient, reclaimed: Case[], atRisk: Case[], nowMs: number): Promise<unknown> {
  const claimsOf = (cases: Case[]): NodeClaim[] => cases.map(({ claim }) => claim);
  return updateLedger(kube, (ledger) =>
    markSpotUnavailable(
      markSpotUnavailable(ledger, claimsOf(reclaimed), nowMs + RECLAIMED_MS),
      claimsOf(atRisk),
      nowMs + REBALANCED_MS,
    ),
  );
}

function announce(kube: KubeClient, nowMs: number, { claim, notice: { kind, message } }: Case): Promise<void> {
  const type = kind === 'rebalance' ? 'Normal' : 'Warning';
  return recordEvent(kube, nowMs, NODE_CLAIMS, claim, { type, reason: EVENT_REASONS[kind], message });
}

/** The search for moves does the rest, within the pool's budgets. */
async function markAtRisk(ports: HeedPorts, kube: KubeClient, { claim, notice }: Case): Promise<void> {
  if (isDeleting(claim) || claim.metadata.annotations?.[ANNOTATION.rebalanceAt]) return;
  await annotateClaim(kube, claim, { [ANNOTATION.rebalanceAt]: timestamp(ports.clock.now()) });
  ports.logger.info(notice.message, { ...logFieldsOf(claim), instance: notice.instanceId });
}

async function evacuate(ports: HeedPorts, kube: KubeClient, { claim, notice }: Case): Promise<void> {
  const nowMs = ports.clock.now();
  const noticedAt = claim.metadata.annotations?.[ANNOTATION.interruptedAt];
  const annotations = { [ANNOTATION.interruptedAt]: noticedAt ?? timestamp(nowMs) };
  // In one write, since the planner deletes a marked claim, and its drain must not begin without the deadline.
  const marked = await kube.update(NODE_CLAIMS, claim, (current) => ({
    metadata: { annotations: { ...annotations, ...earlierDeadline(current, notice.deadlineMs) } },
  }));
  if (!marked) return;
  if (!noticedAt) ports.metrics({ Interruptions: 1 });
  const node = await nodeOfClaim(kube, marked);
  if (node) await kube.update(NODES, node, (current) => ({ ...disruptionTaint(current), metadata: { annotations } }));
  if (notice.deadlineMs === undefined) await deleteClaim(kube, marked, notice.message);
  else await deleteClaimByDeadline(kube, marked, notice.message, notice.deadlineMs);

  const deleted = await kube.get(NODE_CLAIMS, claim.metadata);
  if (!deleted) return;
  const evenIfRunning = notice.deadlineMs !== undefined && nowMs - deletedAtMs(deleted) > DROWSY_MS;
  const execution = await ensureWorkflow(ports, kube, 'terminate', deleted, { evenIfRunning });
  ports.logger.info(notice.message, { ...logFieldsOf(claim), execution, instance: notice.instanceId });
}
