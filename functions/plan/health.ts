// The sweep's stand-in for events that were lost, and its poll for faults that have no event.
import {
  claimsInService,
  claimsToCheck,
  type InstanceNotice,
  judgeImpairments,
  noticeOfEnd,
} from '../../shared/lifecycle/health.ts';
import { chunks } from '../../shared/model/collections.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import type { DescribedInstance } from '../adapters/compute.ts';
import { forEachLimited } from '../adapters/concurrency.ts';
import { handleNotices } from '../interrupt/handle-notices.ts';
import { CONCURRENT_WRITES, type PlanContext } from './context.ts';

/** Half of DescribeInstances' bucket. The next sweep takes the rest. */
const MOST_DESCRIBED = 50;

/** A node reads as Ready for a while after its instance has ended. Only EC2's word for that counts, not its silence. */
export async function noticeEndedInstances(
  context: PlanContext,
  snapshot: Snapshot,
  listed: readonly DescribedInstance[],
): Promise<void> {
  const instances = new Map(listed.map((instance) => [instance.id, instance]));
  const unlisted = [...claimsInService(snapshot).keys()].filter((id) => !instances.has(id));
  await forEachLimited(unlisted.slice(0, MOST_DESCRIBED), CONCURRENT_WRITES, async (id) => {
    const instance = await context.compute.describe(id);
    if (instance) instances.set(id, instance);
  });
  const notices = [...instances.values()].flatMap((instance) => noticeOfEnd(instance, snapshot.nowMs) ?? []);
  await heed(context, claimsInService(snapshot), notices);
}

/** Gives the reason if it has halted. */
export async function checkHealth(context: PlanContext, snapshot: Snapshot): Promise<string[]> {
  const claims = claimsToCheck(snapshot);
  if (claims.size === 0) return [];
  const { notices, halts } = judgeImpairments(claims, await context.compute.impaired(), context.ports.clock.now());
  await heed(context, claims, notices);
  return halts;
}

/** What fails is logged, and found again by the next sweep. */
async function heed(
  { ports, kube }: PlanContext,
  claims: ReadonlyMap<string, NodeClaim>,
  notices: InstanceNotice[],
): Promise<void> {
  const cases = notices.flatMap((notice) => {
    const claim = claims.get(notice.instanceId);
    return claim ? [{ claim, notice }] : [];
  });
  for (const batch of chunks(cases, CONCURRENT_WRITES)) await handleNotices(ports, kube, batch);
}
