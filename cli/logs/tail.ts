import { type CloudWatchLogsClient, paginateFilterLogEvents } from '@aws-sdk/client-cloudwatch-logs';
import { errorMessage, isTransientAwsError } from '../../functions/adapters/retry.ts';
import type { Clock } from '../../functions/ports.ts';
import { MINUTE_MS, SECOND_MS } from '../../shared/model/duration.ts';
import { compareText } from '../../shared/model/hash.ts';
import { isNoise, type LogEvent, mentions } from './format.ts';
import type { LogGroup } from './groups.ts';

export interface Tail {
  client: CloudWatchLogsClient;
  groups: readonly LogGroup[];
  sinceMs: number;
  claim?: string;
}

/** A poll is a call for each of eight groups, and some Regions allow an account five a second. */
const POLL_MS = 4 * SECOND_MS;
/** Lines take seconds to arrive, each group at its own pace. Delaying them this long keeps nearly all in order. */
const PRINT_DELAY_MS = 10 * SECOND_MS;
/** A line may arrive after later ones, so each poll reads this far back again. */
const OVERLAP_MS = 5 * MINUTE_MS;

/** Oldest first. */
export async function readEvents(tail: Tail): Promise<LogEvent[]> {
  const events = (await Promise.all(tail.groups.map((group) => readGroup(tail, group)))).flat();
  return events.sort((a, b) => a.atMs - b.atMs || compareText(a.id, b.id));
}

async function readGroup({ client, sinceMs, claim }: Tail, { name, functionName }: LogGroup): Promise<LogEvent[]> {
  const input = {
    logGroupName: name,
    startTime: Math.max(0, Math.floor(sinceMs)),
    filterPattern: claim && `"${claim}"`,
  };
  const events: LogEvent[] = [];
  for await (const page of paginateFilterLogEvents({ client }, input)) {
    for (const { eventId, timestamp = 0, message = '' } of page.events ?? []) {
      if (isNoise(message) || (claim && !mentions(message, claim))) continue;
      events.push({ id: `${name} ${eventId}`, atMs: timestamp, functionName, text: message });
    }
  }
  return events;
}

/** Gives what is new at each poll, perhaps nothing, and never ends by itself. */
export async function* followEvents(
  tail: Tail,
  clock: Clock,
  warn: (message: string) => void,
): AsyncGenerator<LogEvent[]> {
  const yielded = new Map<string, number>();
  let { sinceMs } = tail;
  for (;;) {
    const startedAtMs = clock.now();
    const events = await readEvents({ ...tail, sinceMs }).catch((error: unknown) => {
      if (!isTransientAwsError(error)) throw error;
      warn(`Could not read the logs, and will try again: ${errorMessage(error)}`);
      return undefined;
    });
    const fresh = (events ?? []).filter(({ id, atMs }) => atMs <= startedAtMs - PRINT_DELAY_MS && !yielded.has(id));
    for (const { id, atMs } of fresh) yielded.set(id, atMs);
    // Only a poll that read every group moves the window, so an outage leaves no gap.
    if (events) sinceMs = Math.max(sinceMs, startedAtMs - OVERLAP_MS);
    for (const [id, atMs] of yielded) if (atMs < sinceMs) yielded.delete(id);
    yield fresh;
    await clock.sleep(POLL_MS);
  }
}
