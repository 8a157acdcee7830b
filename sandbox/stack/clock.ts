import type { Clock } from '../../functions/ports.ts';

export interface TimerClock extends Clock {
  /** Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void;
  /** Drops every timer, so that nothing keeps the process alive. */
  stop(): void;
}

/** setTimeout fires at once when given a longer delay than this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Runs on the global timers, which a simulation replaces. */
export function createTimers(): TimerClock {
  const pending = new Set<NodeJS.Timeout>();
  let isStopped = false;

  function after(ms: number, callback: () => void): () => void {
    if (isStopped) return () => {};
    let cancel = (): void => {
      clearTimeout(timer);
      pending.delete(timer);
    };
    const timer = setTimeout(
      () => {
        pending.delete(timer);
        if (ms > LONGEST_TIMER_MS) cancel = after(ms - LONGEST_TIMER_MS, callback);
        else callback();
      },
      Math.min(Math.max(Math.ceil(ms), 0), LONGEST_TIMER_MS),
    );
    pending.add(timer);
    return () => cancel();
  }

  function sleep(ms: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = after(ms, wake);
      signal?.addEventListener('abort', wake);
    });
  }

  function stop(): void {
    isStopped = true;
    for (const timer of pending) clearTimeout(timer);
    pending.clear();
  }

  return { now: () => Date.now(), sleep, after, stop };
}

/** Code that awaits this never runs again, not even its `finally` blocks. */
export function never<T>(): Promise<T> {
  return new Promise(() => {});
}
