import { type Binder, bindPlannedPods } from '../adapters/binder.ts';
import { whyObserving } from '../adapters/handover.ts';
import { errorMessage } from '../adapters/retry.ts';

const RETRY_MS = 150;
const MOST_TRIES = 10;

/**
 * Registers and seats the nodes that the watcher has seen arrive, ahead of their workflows' next look. Those do the
 * same work a few seconds later, so a failure here must not cost a plan.
 */
export function arrivalGreeter(): (seater: Binder, toldAtMs: number) => Promise<void> {
  let lastRoundAtMs = -Infinity;
  return async (seater, toldAtMs) => {
    const { ports, kube } = seater;
    // In a large cluster news comes faster than rounds end. A round for each batch would keep launches queueing behind it.
    if (toldAtMs < lastRoundAtMs) return;
    try {
      if (await whyObserving(ports, kube)) return;
      // A round that is under way may have read the cluster before the news.
      for (let tries = 0; tries < MOST_TRIES; tries++) {
        if (tries > 0) await ports.clock.sleep(RETRY_MS);
        const startedAtMs = ports.clock.now();
        if (!(await bindPlannedPods(seater))) continue;
        lastRoundAtMs = startedAtMs;
        return;
      }
    } catch (error) {
      ports.logger.warn('Left new nodes to their workflows', { cause: errorMessage(error) });
    }
  };
}
