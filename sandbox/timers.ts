import type { Clock } from '../functions/ports.ts';

/** Callbacks on the injected clock, all cancelled when the signal aborts. */
export class Timers {
  private readonly pending = new Set<AbortController>();

  constructor(
    private readonly clock: Clock,
    private readonly signal?: AbortSignal,
  ) {
    signal?.addEventListener('abort', () => {
      for (const timer of this.pending) timer.abort();
    });
  }

  /** Gives the function that cancels it. */
  after(ms: number, callback: () => void): () => void {
    const timer = new AbortController();
    if (!this.signal?.aborted) {
      this.pending.add(timer);
      void this.clock.sleep(Math.max(0, ms), timer.signal).then(() => {
        this.pending.delete(timer);
        if (!timer.signal.aborted) callback();
      });
    }
    // A reason saves building an exception with a stack.
    return () => timer.abort('cancelled');
  }
}
