import { EVENTS, type Kind } from '../../../functions/adapters/kube/kinds.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import { keyOf } from '../../client/informer.ts';
import type { Timers } from '../../timers.ts';
import type { DeleteOptions } from '../api/deletion.ts';
import type { Registry } from '../api/registry.ts';
import type { ClusterEvent } from '../kinds/types.ts';
import { ApiError } from '../storage/errors.ts';
import type { ApiObject } from '../storage/resource.ts';
import type { Store } from '../storage/store.ts';
import { Indexes } from './indexes.ts';

/** Controllers lag behind writes as real ones do, which also folds a burst into one pass. */
const LAG_MS = 20;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 1_000_000;

type Watcher<T> = (before: T | undefined, after: T | undefined, either: T) => void;

/** Runs the controllers' work queues. An idle cluster holds no timer. */
export class Manager {
  readonly store: Store;
  readonly indexes: Indexes;
  private readonly watchers = new Map<string, Watcher<never>[]>();
  private readonly work = new Map<string, () => void>();
  private isDue = false;

  constructor(
    readonly registry: Registry,
    readonly timers: Timers,
  ) {
    this.store = registry.store;
    this.indexes = new Indexes(this.store);
    this.store.onChange(({ before, after }, { apiVersion, kind }) => {
      for (const watcher of this.watchers.get(`${apiVersion}/${kind}`) ?? [])
        (watcher as Watcher<ApiObject | undefined>)(before, after, after ?? before);
    });
  }

  now(): number {
    return this.store.clock.now();
  }

  /** A watcher runs within the write, so it may only take notes and queue work. */
  watch<T extends KubeObject>({ apiVersion, kind }: Kind<T>, watcher: Watcher<T>): void {
    this.watchers.set(`${apiVersion}/${kind}`, [...(this.watchers.get(`${apiVersion}/${kind}`) ?? []), watcher]);
  }

  /** Work with the same id runs once, however often it was queued. */
  queue(id: string, task: () => void): void {
    this.work.set(id, task);
    if (this.isDue) return;
    this.isDue = true;
    this.timers.after(LAG_MS, () => {
      for (const [next, run] of this.work) {
        this.work.delete(next);
        run();
      }
      this.isDue = false;
    });
  }
}

/** One controller's work queue, and its writes. */
export class Controller {
  private readonly delayed = new Map<string, { atMs: number; cancel(): void }>();
  private readonly failures = new Map<string, number>();

  constructor(
    private readonly manager: Manager,
    private readonly name: string,
  ) {}

  /** Gives the function that queues an object's key for `sync`, now or at a later time. */
  reconcile<T extends KubeObject>(kind: Kind<T>, sync: (object: T) => void): (key: string, atMs?: number) => void {
    const enqueue = (key: string, atMs?: number): void => {
      const id = `${this.name} ${kind.plural} ${key}`;
      if (atMs !== undefined) this.runAt(id, atMs, () => enqueue(key));
      else this.manager.queue(id, () => this.attempt(id, kind, key, sync, enqueue));
    };
    return enqueue;
  }

  create<T extends KubeObject>(kind: Kind<T>, object: T): T {
    return this.manager.registry.create(kind, object);
  }

  update<T extends KubeObject>(kind: Kind<T>, { metadata }: KubeObject, change: (current: T) => T): T {
    return this.manager.registry.update(kind, metadata, change);
  }

  setStatus<T extends KubeObject>(kind: Kind<T>, { metadata }: KubeObject, status: object | undefined): void {
    this.manager.registry.update(kind, metadata, (current) => ({ ...current, status }), 'status');
  }

  removeFinalizer(kind: Kind, object: KubeObject, finalizer: string): void {
    this.update(kind, object, (current) => ({
      ...current,
      metadata: { ...current.metadata, finalizers: current.metadata.finalizers?.filter((name) => name !== finalizer) },
    }));
  }

  delete(kind: Kind, { metadata }: KubeObject, options: DeleteOptions = {}): void {
    this.manager.registry.delete(kind, metadata, options);
  }

  private runAt(id: string, atMs: number, run: () => void): void {
    const earlier = this.delayed.get(id);
    if (earlier && earlier.atMs <= atMs) return;
    earlier?.cancel();
    const cancel = this.manager.timers.after(atMs - this.manager.now(), () => {
      this.delayed.delete(id);
      run();
    });
    this.delayed.set(id, { atMs, cancel });
  }

  private attempt<T extends KubeObject>(
    id: string,
    kind: Kind<T>,
    key: string,
    sync: (object: T) => void,
    enqueue: (key: string, atMs: number) => void,
  ): void {
    const object = this.manager.store.get(kind, key);
    try {
      if (object) sync(object);
      this.failures.delete(id);
    } catch (error) {
      if (!(error instanceof ApiError) || !object) throw error;
      const failures = this.failures.get(id) ?? 0;
      this.failures.set(id, failures + 1);
      if (failures === 0) this.warn(kind, object, error.message);
      enqueue(keyOf(object), this.manager.now() + Math.min(FIRST_RETRY_MS * 2 ** failures, LONGEST_RETRY_MS));
    }
  }

  /** The only place where a user can learn why a workload has no pods. */
  private warn({ apiVersion, kind }: Kind, { metadata: { name, namespace, uid } }: KubeObject, message: string): void {
    const event: ClusterEvent = {
      metadata: { name: '', generateName: `${name}.`, namespace: namespace ?? 'default' },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      type: 'Warning',
      reason: 'FailedCreate',
      message,
    };
    try {
      this.create(EVENTS, event);
    } catch (error) {
      // A namespace that is being deleted takes no events either.
      if (!(error instanceof ApiError)) throw error;
    }
  }
}
