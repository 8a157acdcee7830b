import { errorMessage, unlessCode } from '../../functions/adapters/retry.ts';

export interface Result {
  check: string;
  status: 'ok' | 'note' | 'warning' | 'failure' | 'skipped';
  detail: string;
  fix?: string;
  /** CDK context that the fix calls for. */
  context?: Record<string, string[]>;
}

/** What a check returns. `attempt` adds the check's name. */
export type Outcome = Omit<Result, 'check'>;

export const ok = (detail: string): Outcome => ({ status: 'ok', detail });
export const note = (detail: string, fix?: string): Outcome => ({ status: 'note', detail, fix });
export const warning = (detail: string, fix: string): Outcome => ({ status: 'warning', detail, fix });
export const failure = (detail: string, fix: string): Outcome => ({ status: 'failure', detail, fix });
export const skipped = (detail: string, fix?: string): Outcome => ({ status: 'skipped', detail, fix });

/** A read that fails says nothing of what it would have found, so its check is skipped and the others go on. */
export async function attempt(check: string, run: () => Promise<Outcome[]> | Outcome[]): Promise<Result[]> {
  try {
    return (await run()).map((finding) => ({ check, ...finding }));
  } catch (error) {
    return [{ check, ...skipped(errorMessage(error), 'Run again with credentials that may read this') }];
  }
}

/** Gives undefined when AWS answers that there is no such thing. */
export function ifFound<T>(read: Promise<T>): Promise<T | undefined> {
  return unlessCode(/NotFound|NoSuchEntity/, read);
}
