// Statuses and events: what `kubectl describe` shows of a plan.
import { rolloutHaltOf } from '../../shared/guards/rollout.ts';
import { poolStatus } from '../../shared/lifecycle/statuses.ts';
import { describeBlocker } from '../../shared/messages/blockers.ts';
import { describeRefusals } from '../../shared/messages/refusals.ts';
import { canonicalJson } from '../../shared/model/hash.ts';
import type { Pod } from '../../shared/model/kube.ts';
import type { Packing } from '../../shared/packing/types.ts';
import type { Pool, Snapshot } from '../../shared/snapshot/types.ts';
import { describeFinding } from '../../shared/validation/finding.ts';
import { checkNodePool } from '../../shared/validation/node-pool.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { type Notice, recordEvent } from '../adapters/kube/events.ts';
import { NODE_CLAIMS, NODE_POOLS, PODS } from '../adapters/kube/kinds.ts';
import { claimWrites } from './claim-upkeep.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';
import { reportOverlay } from './overlays.ts';

/** Events are a courtesy, and must not make a large plan slow. */
const MOST_POD_EVENTS = 200;

export async function report(context: PlanContext, snapshot: Snapshot, packing: Packing): Promise<void> {
  const { kube } = context;
  const strangers = snapshot.machines.flatMap(({ ours, claim }) =>
    !ours && claim && !claim.status?.providerID && claim.spec.nodeClassRef.kind === 'EC2NodeClass' ? [claim] : [],
  );
  const ignored: Notice = {
    type: 'Warning',
    reason: 'NotManaged',
    message: 'Dovetail launches only the NodeClaims that it makes; describe the node in a NodePool instead',
  };
  const writes = [
    ...snapshot.pools.map((pool) => () => reportPool(context, snapshot, pool)),
    ...snapshot.objects.nodeOverlays.map((overlay) => () => reportOverlay(context, snapshot, overlay)),
    ...claimWrites(context, snapshot),
    ...podNotices(packing, snapshot.nowMs).map(
      ([pod, notice]) =>
        () =>
          recordEvent(kube, snapshot.nowMs, PODS, pod, notice),
    ),
    ...strangers.map((claim) => () => recordEvent(kube, snapshot.nowMs, NODE_CLAIMS, claim, ignored)),
  ];
  await forEachLimited(writes, CONCURRENT_WRITES, (write) => write());
}

async function reportPool({ kube }: PlanContext, snapshot: Snapshot, pool: Pool): Promise<void> {
  const { object } = pool;
  const warn = (reason: string, message: string): Promise<void> =>
    recordEvent(kube, snapshot.nowMs, NODE_POOLS, object, { type: 'Warning', reason, message });
  const status = poolStatus(snapshot, pool);
  if (canonicalJson(status) !== canonicalJson(object.status))
    await kube.patch(NODE_POOLS, object.metadata, { status }, 'status');
  for (const finding of checkNodePool(object))
    await warn(finding.severity === 'error' ? 'ValidationFailed' : 'ValidationWarning', describeFinding(finding));

  const halt = rolloutHaltOf(snapshot, pool);
  if (halt)
    await warn(
      'RolloutHalted',
      `The drift rollout has halted: ${describeBlocker(halt)}. Fix the pod, or revert the change`,
    );
}

/** When there are too many, each pass takes another stretch of them. */
function podNotices({ unschedulable, launches }: Packing, nowMs: number): [Pod, Notice][] {
  const start = unschedulable.length > MOST_POD_EVENTS ? nowMs % unschedulable.length : 0;
  const refusals = [...unschedulable.slice(start), ...unschedulable.slice(0, start)]
    .slice(0, MOST_POD_EVENTS)
    .map(({ pod, refusals }): [Pod, Notice] => [
      pod,
      {
        type: 'Warning',
        reason: 'FailedScheduling',
        message: `No node can be launched for it. ${describeRefusals(refusals).join('; ')}`,
      },
    ]);
  const nominations = launches.flatMap(({ pods, poolName, offerings }) =>
    pods.map((pod): [Pod, Notice] => [
      pod,
      {
        type: 'Normal',
        reason: 'Nominated',
        message: `NodePool ${poolName} is launching a node for it, likeliest ${offerings[0]?.instanceType}`,
      },
    ]),
  );
  return [...refusals, ...nominations.slice(0, MOST_POD_EVENTS)];
}
