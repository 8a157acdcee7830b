import type { Kind, Ref } from '../../../functions/adapters/kube/kinds.ts';
import type { Clock } from '../../../functions/ports.ts';
import { remember } from '../../../shared/model/cache.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import { keyOf } from '../../client/informer.ts';
import { frozenCopy } from '../json.ts';
import type { Change } from '../types.ts';
import { qualifiedName } from './errors.ts';
import type { ApiObject, Resource } from './resource.ts';

/** The real watch cache keeps 75 seconds of events, and never fewer than 100. */
const HISTORY_MS = 75_000;
const HISTORY_EVENTS = 100;

export interface Revision {
  version: number;
  atMs: number;
  before?: ApiObject;
  after?: ApiObject;
}

/** The objects of one kind, and their recent history. */
export class Collection {
  readonly objects = new Map<string, ApiObject>();
  readonly history = new Set<Revision>();
  /** Watchers get each revision, and undefined when the kind is removed. */
  readonly watchers = new Set<(revision: Revision | undefined) => void>();
  private sortedKeys: string[] | undefined;
  private sorted: readonly ApiObject[] | undefined;

  constructor(
    public resource: Resource,
    /** A watch cannot resume from before this version. */
    public oldestVersion: number,
  ) {}

  /** The array is never changed afterwards, so a paged list can keep it. */
  list(): readonly ApiObject[] {
    this.sortedKeys ??= [...this.objects.keys()].sort();
    this.sorted ??= this.sortedKeys.map((key) => this.objects.get(key) as ApiObject);
    return this.sorted;
  }

  record(key: string, revision: Revision): void {
    if (revision.after) this.objects.set(key, revision.after);
    else this.objects.delete(key);
    this.sorted = undefined;
    if (!revision.before || !revision.after) this.sortedKeys = undefined;
    this.history.add(revision);
    for (const old of this.history) {
      if (this.history.size <= HISTORY_EVENTS || old.atMs >= revision.atMs - HISTORY_MS) break;
      this.history.delete(old);
      this.oldestVersion = old.version;
    }
    for (const watcher of this.watchers) watcher(revision);
  }
}

type Listener = (change: Change<ApiObject>, resource: Resource) => void;

/** The cluster's etcd. It numbers and announces writes, and validates none. */
export class Store {
  version = 1;
  private readonly collections = new Map<string, Collection>();
  private readonly names = new WeakMap<Kind, string>();
  private readonly listeners: Listener[] = [];

  constructor(readonly clock: Clock) {}

  /** Serves a kind, or changes how it is served. */
  define(resource: Resource): void {
    const collection = this.collection(resource);
    if (collection) collection.resource = resource;
    else this.collections.set(qualifiedName(resource), new Collection(resource, this.version));
  }

  undefine(kind: Kind): void {
    for (const watcher of this.collection(kind)?.watchers ?? []) watcher(undefined);
    this.collections.delete(qualifiedName(kind));
  }

  collection(kind: Kind): Collection | undefined {
    return this.collections.get(remember(this.names, kind, () => qualifiedName(kind)));
  }

  resources(): Resource[] {
    return [...this.collections.values()].map(({ resource }) => resource);
  }

  get<T extends KubeObject>(kind: Kind<T>, ref: Ref | string): T | undefined {
    const key = typeof ref === 'string' ? ref : keyOf({ metadata: ref });
    return this.collection(kind)?.objects.get(key) as T | undefined;
  }

  list<T extends KubeObject>(kind: Kind<T>, namespace?: string): readonly T[] {
    const all = (this.collection(kind)?.list() ?? []) as readonly T[];
    return namespace === undefined ? all : all.filter(({ metadata }) => metadata.namespace === namespace);
  }

  onChange(listener: Listener): void {
    this.listeners.push(listener);
  }

  /** A write that changes nothing keeps the version and tells no one. */
  put(resource: Resource, object: ApiObject): ApiObject {
    const before = this.get(resource, object.metadata);
    const versioned = { ...object.metadata, resourceVersion: before?.metadata.resourceVersion };
    const frozen = frozenCopy({ ...object, metadata: versioned }, before);
    if (frozen === before) return frozen;
    const after = atVersion(frozen, this.version + 1);
    this.commit(resource, keyOf(after), { before, after });
    return after;
  }

  remove(resource: Resource, before: ApiObject): void {
    this.commit(resource, keyOf(before), { before });
  }

  private commit(resource: Resource, key: string, versions: Pick<Revision, 'before' | 'after'>): void {
    this.collection(resource)?.record(key, { version: ++this.version, atMs: this.clock.now(), ...versions });
    const change = { kind: resource.kind, ...versions };
    for (const listener of this.listeners) listener(change, resource);
  }
}

export function atVersion(object: ApiObject, version: number): ApiObject {
  return Object.freeze({
    ...object,
    metadata: Object.freeze({ ...object.metadata, resourceVersion: String(version) }),
  });
}
