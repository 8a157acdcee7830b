import { hasStatus, KubeClient, type Patch } from '../../functions/adapters/kube/client.ts';
import type { Kind } from '../../functions/adapters/kube/kinds.ts';
import type { KubeRequest, KubeResponse, KubeTransport } from '../../functions/adapters/kube/transport.ts';
import type { Clock } from '../../functions/ports.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import { drawMs, type SecondsRange } from '../random.ts';
import { type Informer, startInformer } from './informer.ts';

const REQUESTS_AT_ONCE = 24;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;

export interface AgentOptions {
  transport: KubeTransport;
  clock: Clock;
  random(): number;
  signal: AbortSignal;
}

/**
 * The API client and clock of a simulated kubelet, scheduler or driver. It retries through any outage of the API
 * server, and its tasks end quietly when the sandbox stops.
 */
export class Agent {
  readonly kube: KubeClient;
  private readonly waiting: (() => void)[] = [];
  private readonly sleepers = new Set<AbortController>();
  private inFlight = 0;

  constructor(private readonly options: AgentOptions) {
    const { transport, random, signal } = options;
    this.kube = new KubeClient(
      { request: (request) => this.request(request), watch: (path, stop) => transport.watch(path, stop) },
      { clock: { now: () => this.now(), sleep: (ms) => this.sleep(ms) }, random },
    );
    // All sleepers share one listener, because adding a listener scans the existing ones and thousands of pods sleep.
    signal.addEventListener('abort', () => {
      for (const sleeper of this.sleepers) sleeper.abort();
    });
  }

  now(): number {
    return this.options.clock.now();
  }

  /** Ends early when `sleeper` aborts. Throws once the sandbox has stopped, which ends the task. */
  async sleep(ms: number, sleeper = new AbortController()): Promise<void> {
    this.options.signal.throwIfAborted();
    this.sleepers.add(sleeper);
    await this.options.clock.sleep(ms, sleeper.signal);
    this.sleepers.delete(sleeper);
    this.options.signal.throwIfAborted();
  }

  drawMs(range: SecondsRange): number {
    return drawMs(this.options.random, range);
  }

  pause(range: SecondsRange): Promise<void> {
    return this.sleep(this.drawMs(range));
  }

  /** A failure before the sandbox stops is a fault of ours, so it is left to surface as an unhandled rejection. */
  spawn(task: () => Promise<unknown>): void {
    void task().catch((error: unknown) => {
      if (!this.options.signal.aborted) throw error;
    });
  }

  inform<T extends KubeObject>(
    kind: Kind<T>,
    onChange?: (before: T | undefined, after: T | undefined) => void,
  ): Promise<Informer<T>> {
    const { transport, clock, signal } = this.options;
    return startInformer(transport, kind, { clock, signal, onChange });
  }

  /** A compare-and-swap that never gives up. Gives undefined when the object is gone. */
  async update<T extends KubeObject>(
    kind: Kind<T>,
    object: T,
    change: (current: T) => Patch | undefined,
    subresource?: 'status',
  ): Promise<T | undefined> {
    for (;;) {
      try {
        return await this.kube.update(kind, object, change, subresource);
      } catch (error) {
        if (!hasStatus(error, 409)) throw error;
      }
    }
  }

  private async request(request: KubeRequest): Promise<KubeResponse> {
    for (let delayMs = FIRST_RETRY_MS; ; delayMs = Math.min(2 * delayMs, LONGEST_RETRY_MS)) {
      const response = await this.attempt(request);
      if (response && response.status !== 429 && response.status < 500) return response;
      await this.sleep(delayMs);
    }
  }

  private async attempt(request: KubeRequest): Promise<KubeResponse | undefined> {
    if (this.inFlight < REQUESTS_AT_ONCE) this.inFlight++;
    else await new Promise<void>((resolve) => this.queue(request, resolve));
    try {
      return this.options.signal.aborted ? undefined : await this.options.transport.request(request);
    } catch {
      return undefined;
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.inFlight--;
    }
  }

  /** Real kubelets each have a connection of their own, so a flood of pods never makes a heartbeat late. */
  private queue(request: KubeRequest, resolve: () => void): void {
    if (request.path.includes('/pods/')) this.waiting.push(resolve);
    else this.waiting.unshift(resolve);
  }
}
