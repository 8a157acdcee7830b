import type { Random } from '../random.ts';
import type { TimerClock } from './clock.ts';
import type { Faults } from './faults.ts';
import type { Journal } from './journal.ts';

/** What every service of the deployed stack shares. */
export interface Runtime {
  clock: TimerClock;
  random: Random;
  faults: Faults;
  journal: Journal;
  region: string;
  accountId: string;
}

export function arnOf(runtime: Runtime, service: string, resource: string): string {
  return `arn:aws:${service}:${runtime.region}:${runtime.accountId}:${resource}`;
}
