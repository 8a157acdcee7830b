import { EVENTS, type Kind } from '../../../functions/adapters/kube/kinds.ts';
import { append } from '../../../shared/model/collections.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import type { Timers } from '../../timers.ts';
import type { DeleteOptions } from '../api/deletion.ts';
import type { Registry } from '../api/registry.ts';
import { mergePatch } from '../json.ts';
import type { ClusterEvent } from '../kinds/types.ts';
import { ApiError } from '../storage/errors.ts';
import type { ApiObject } from '../storage/resource.ts';
import type { Store } from '../storage/store.ts';
import { Indexes } from './indexes.ts';

/** Controllers lag behind writes as real ones do, which also folds a burst into one pass. */
const LAG_MS = 20;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 1_000_000;

/** Queues an object's key, now or at a later time. */
export type Enqueue = (key: string, atMs?: number) => void;

type Watcher<T> = (before: T | undefined, after: T | undefined, either: T) => void;

/** Runs the controllers' work queues, and makes their writes. An idle cluster holds no timer. */
export class Manager {
  readonly store: Store;
  readonly indexes: Indexes;
  private readonly watchers = new Map<string, Watcher<never>[]>();
  private readonly work = new Map<string, () => void>();
  private isDue = false;
  private controllers = 0;

  constructor(
    private readonly registry: Registry,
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
    append(this.watchers, `${apiVersion}/${kind}`, watcher);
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

  /** Starts a controller's work queue. A sync that the API server refuses is tried again, with a back-off. */
  reconcile<T extends KubeObject>(kind: Kind<T>, sync: (object: T) => void): Enqueue {
    const controller = this.controllers++;
    const delayed = new Map<string, { atMs: number; cancel(): void }>();
    const failures = new Map<string, number>();

    const attempt = (key: string): void => {
      const object = this.store.get(kind, key);
      try {
        if (object) sync(object);
        failures.delete(key);
      } catch (error) {
        if (!(error instanceof ApiError) || !object) throw error;
        const count = failures.get(key) ?? 0;
        failures.set(key, count + 1);
        if (count === 0) this.warn(kind, object, error.message);
        enqueue(key, this.now() + Math.min(FIRST_RETRY_MS * 2 ** count, LONGEST_RETRY_MS));
      }
    };

    const enqueue: Enqueue = (key, atMs) => {
      if (atMs === undefined) return this.queue(`${controller} ${key}`, () => attempt(key));
      const earlier = delayed.get(key);
      if (earlier && earlier.atMs <= atMs) return;
      earlier?.cancel();
      const cancel = this.timers.after(atMs - this.now(), () => {
        delayed.delete(key);
        enqueue(key);
      });
      delayed.set(key, { atMs, cancel });
    };
    return enqueue;
  }

  create<T extends KubeObject>(kind: Kind<T>, object: T): T {
    return this.registry.create(kind, object);
  }

  /** Applies a JSON merge patch to the latest version. */
  patch(kind: Kind, { metadata }: KubeObject, patch: object): void {
    this.registry.update(kind, metadata, (current) => mergePatch(current, patch) as KubeObject);
  }

  setStatus(kind: Kind, { metadata }: KubeObject, status: object | undefined): void {
    this.registry.update(kind, metadata, (current) => ({ ...current, status }), 'status');
  }

  removeFinalizer(kind: Kind, object: KubeObject, finalizer: string): void {
    const finalizers = object.metadata.finalizers?.filter((name) => name !== finalizer);
    this.patch(kind, object, { metadata: { finalizers } });
  }

  delete(kind: Kind, { metadata }: KubeObject, options: DeleteOptions = {}): void {
    this.registry.delete(kind, metadata, options);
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
