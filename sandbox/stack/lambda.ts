import type { Handler, Ports } from '../../functions/ports.ts';
import { MINUTE_MS, SECOND_MS } from '../../shared/model/duration.ts';
import { between, randomId } from '../random.ts';
import { ExecutionEnvironment } from './execution-environment.ts';
import { type Backends, type Caller, createPorts } from './ports.ts';
import type { Runtime } from './runtime.ts';

export type HandlerFactory = (ports: Ports) => Handler<never, unknown>;

export interface FunctionConfig extends Caller {
  createHandler: HandlerFactory;
  timeoutSeconds: number;
  memoryMb: number;
}

const COLD_START_MS = [250, 600] as const;
/** The second copy starts within about the time that a warm invocation takes. */
const OVERLAP_MS = [0, 400] as const;
const LONGEST_IDLE_MS = 10 * MINUTE_MS;

export class LambdaFunction {
  /** Only asynchronous invocations are retried. */
  retries = 2;
  private readonly idle: ExecutionEnvironment[] = [];
  private readonly busy = new Set<ExecutionEnvironment>();
  private isStopped = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly backends: Backends,
    readonly config: FunctionConfig,
  ) {}

  /** Rejects with the handler's error, or with Lambda's own after a timeout or a crash. */
  invoke(event: unknown): Promise<unknown> {
    const { clock, random, faults } = this.runtime;
    if (faults.forDelivery('overlap', this.config.name))
      clock.after(between(random, OVERLAP_MS), () => this.invokeOnce(event).catch(() => {}));
    return this.invokeOnce(event);
  }

  private async invokeOnce(event: unknown): Promise<unknown> {
    const { clock, random, journal } = this.runtime;
    const environment = this.takeEnvironment();
    const isCold = !environment.handler;
    if (isCold) await clock.sleep(between(random, COLD_START_MS));
    if (this.isStopped) return environment.awake();

    const startedAtMs = clock.now();
    const { name, timeoutSeconds, memoryMb } = this.config;
    const cancelTimeout = clock.after(timeoutSeconds * SECOND_MS, () =>
      environment.kill('Sandbox.Timedout', `Task timed out after ${timeoutSeconds}.00 seconds`),
    );
    this.busy.add(environment);
    try {
      return await new Promise((resolve, reject) => {
        environment.thaw(reject);
        this.run(environment, event, startedAtMs + timeoutSeconds * SECOND_MS).then(resolve, reject);
      });
    } catch (thrown) {
      const error = thrown instanceof Error ? thrown : new Error(String(thrown));
      journal.log({ functionName: name, level: 'error', message: String(error) });
      if (!environment.hadFault) journal.fail(name, String(error), error.stack);
      throw error;
    } finally {
      cancelTimeout();
      environment.freeze();
      this.busy.delete(environment);
      environment.idleSinceMs = clock.now();
      if (!environment.signal.aborted) this.idle.push(environment);
      journal.bill(name, ((clock.now() - startedAtMs) / SECOND_MS) * (memoryMb / 1024), isCold);
    }
  }

  /** As EventBridge invokes: a failure is tried again after one minute, then after two more. */
  invokeAsync(event: unknown, attempt = 0): void {
    this.invoke(event).catch(() => {
      if (attempt >= this.retries) return;
      this.runtime.clock.after((attempt + 1) * MINUTE_MS, () => this.invokeAsync(event, attempt + 1));
    });
  }

  /** Kills the invocations in progress and empties warm memory. */
  crash(): void {
    for (const environment of [...this.busy, ...this.idle.splice(0)]) {
      environment.hadFault = true;
      environment.crash();
    }
  }

  stop(): void {
    this.isStopped = true;
    for (const environment of this.busy) environment.freeze();
    this.crash();
  }

  private takeEnvironment(): ExecutionEnvironment {
    const nowMs = this.runtime.clock.now();
    while (this.idle[0] && nowMs - this.idle[0].idleSinceMs > LONGEST_IDLE_MS)
      this.idle.shift()?.kill('Shutdown', 'Idle');
    return this.idle.pop() ?? new ExecutionEnvironment();
  }

  private async run(environment: ExecutionEnvironment, event: unknown, deadlineMs: number): Promise<unknown> {
    const { runtime, backends, config } = this;
    environment.handler ??= config.createHandler(createPorts(runtime, backends, config, environment));
    const result = await environment.handler(throughJson(event) as never, {
      awsRequestId: randomId(runtime.random),
      getRemainingTimeInMillis: () => deadlineMs - runtime.clock.now(),
    });
    return throughJson(result);
  }
}

function throughJson(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value ?? null));
}
