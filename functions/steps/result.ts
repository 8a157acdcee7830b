// What a step tells Step Functions to do next.
import { SECOND_MS } from '../../shared/model/duration.ts';
import type { StepResult } from '../contracts/step-event.ts';

export type Result = Omit<StepResult, 'tasks'>;
type Summary = Result['summary'];

export const done = (note: string, summary?: Summary): Result => ({ outcome: 'done', waitSeconds: 0, note, summary });
export const stop = (note: string): Result => ({ outcome: 'stop', waitSeconds: 0, note });
export const failed = (note: string): Result => ({ outcome: 'failed', waitSeconds: 0, note });
export const wait = (seconds: number, note: string, waitingFor?: Result['waitingFor']): Result => ({
  outcome: 'wait',
  waitSeconds: Math.max(0, Math.ceil(seconds)),
  note,
  waitingFor,
});

/** Five minutes between polls costs two cents a day in state transitions. */
const LONGEST_WAIT_SECONDS = 300;

/** Polls often at first, and ever more rarely as a wait drags on. */
export function pollSeconds(elapsedMs: number, shortestSeconds: number): number {
  return Math.min(LONGEST_WAIT_SECONDS, Math.max(shortestSeconds, elapsedMs / SECOND_MS / 30));
}
