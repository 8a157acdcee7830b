import { chargeLaunches, launchAllowance } from '../../shared/lifecycle/launch-rate.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { Ports } from '../ports.ts';
import { forEachLimited } from './concurrency.ts';
import type { KubeClient } from './kube/client.ts';
import { updateLedger } from './kube/ledger.ts';
import { ensureWorkflow, recordedExecution } from './workflows.ts';

const CONCURRENT_STARTS = 16;

/** Starts Launch for as many of the claims that have none as EC2's buckets allow now. The caller asks again later. */
export async function startLaunches(
  ports: Ports<'sfn'>,
  kube: KubeClient,
  claims: readonly NodeClaim[],
): Promise<void> {
  const waiting = claims.filter((claim) => !recordedExecution(ports, 'launch', claim));
  if (waiting.length === 0) return;
  let count = 0;
  await updateLedger(kube, (ledger) => {
    count = Math.min(waiting.length, launchAllowance(ledger, ports.clock.now()));
    return count > 0 ? chargeLaunches(ledger, count, ports.clock.now()) : undefined;
  });
  await forEachLimited(waiting.slice(0, count), CONCURRENT_STARTS, (claim) =>
    ensureWorkflow(ports, kube, 'launch', claim),
  );
}
