import { install } from '@sinonjs/fake-timers';
import type { Random } from '../random.ts';

/** The real function is saved here because a test runner may replace the global later. */
const realSetImmediate = setImmediate;
let isRunning = false;

/**
 * Runs `work` with the timers, Date and Math.random replaced. Time stands still until every promise that can advance
 * has done so, and then jumps to the next timer, so `work` must not wait for real I/O.
 */
export async function inVirtualTime<T>(startAtMs: number, random: Random, work: () => Promise<T>): Promise<T> {
  if (isRunning) throw new Error('Simulations replace the global clock, so they must run one after another');
  isRunning = true;
  const realRandom = Math.random;
  const clock = install({
    now: startAtMs,
    toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date'],
  });
  Math.random = random;
  try {
    return await new Promise<T>((resolve, reject) => {
      let isDone = false;
      const step = (): void => {
        if (isDone) return;
        try {
          if (clock.countTimers() === 0) throw new Error('The simulation waits for something that no timer will bring');
          clock.next();
          realSetImmediate(step);
        } catch (error) {
          reject(error);
        }
      };
      work()
        .finally(() => {
          isDone = true;
        })
        .then(resolve, reject);
      realSetImmediate(step);
    });
  } finally {
    clock.uninstall();
    Math.random = realRandom;
    isRunning = false;
  }
}
