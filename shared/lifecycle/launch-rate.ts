// Keeps launches within EC2's token buckets, whichever invocation starts them.
import { SECOND_MS } from '../model/duration.ts';
import type { Ledger } from '../model/ledger.ts';

/** EC2 allows 50 requests refilled by 5 a second, and 1,000 instances by 2. A little is left for everyone else. */
const REQUESTS = { burst: 40, refillMs: SECOND_MS / 4 };
const INSTANCES = { burst: 900, refillMs: SECOND_MS / 1.8 };

/** How many launches may start now. */
export function launchAllowance({ launchPace }: Ledger, nowMs: number): number {
  const tokens = ({ burst, refillMs }: typeof REQUESTS, fullAtMs: number): number =>
    burst - Math.max(0, fullAtMs - nowMs) / refillMs;
  return Math.max(
    0,
    Math.floor(Math.min(tokens(REQUESTS, launchPace.requests), tokens(INSTANCES, launchPace.instances))),
  );
}

/** When `count` launches, which must be fewer than a burst, may start. */
export function launchDueMs({ launchPace }: Ledger, count: number): number {
  const due = ({ burst, refillMs }: typeof REQUESTS, fullAtMs: number): number => fullAtMs - (burst - count) * refillMs;
  return Math.max(due(REQUESTS, launchPace.requests), due(INSTANCES, launchPace.instances));
}

export function chargeLaunches(ledger: Ledger, count: number, nowMs: number): Ledger {
  const charged = ({ refillMs }: typeof REQUESTS, fullAtMs: number): number =>
    Math.ceil(Math.max(fullAtMs, nowMs) + count * refillMs);
  const { requests, instances } = ledger.launchPace;
  return { ...ledger, launchPace: { requests: charged(REQUESTS, requests), instances: charged(INSTANCES, instances) } };
}
