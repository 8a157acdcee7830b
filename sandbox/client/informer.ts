import { KubeError, type ListPage } from '../../functions/adapters/kube/client.ts';
import { type Kind, pathOf } from '../../functions/adapters/kube/kinds.ts';
import type { KubeRequest, KubeTransport } from '../../functions/adapters/kube/transport.ts';
import type { Clock } from '../../functions/ports.ts';
import type { KubeObject } from '../../shared/model/kube.ts';

const RETRY_MS = 1000;
const WATCH_SECONDS = 1800;

export interface InformerOptions<T> {
  clock: Clock;
  signal: AbortSignal;
  /** Runs after the cache has changed, and for each object of the first list before the informer is returned. */
  onChange?(before: T | undefined, after: T | undefined): void;
}

export function keyOf({ metadata }: { metadata: { name: string; namespace?: string } }): string {
  return metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;
}

/** Lists, then follows a watch until the signal aborts. Rejects if the first list fails. */
export async function startInformer<T extends KubeObject>(
  transport: KubeTransport,
  kind: Kind<T>,
  options: InformerOptions<T>,
): Promise<Informer<T>> {
  const informer = new Informer(transport, kind, options);
  informer.replace(await informer.fetch());
  // A listener that throws is a fault of ours, so it is left to surface as an unhandled rejection.
  void informer.follow();
  return informer;
}

export class Informer<T extends KubeObject> {
  private readonly cache = new Map<string, T>();
  private version: string | undefined;

  constructor(
    private readonly transport: KubeTransport,
    private readonly kind: Kind<T>,
    private readonly options: InformerOptions<T>,
  ) {}

  list(): T[] {
    return [...this.cache.values()];
  }

  /** The key is "namespace/name", or the name alone for a kind without namespaces. */
  get(key: string): T | undefined {
    return this.cache.get(key);
  }

  async fetch(): Promise<ListPage<T>> {
    const request: KubeRequest = { method: 'GET', path: pathOf(this.kind) };
    const response = await this.transport.request(request);
    if (response.status !== 200) throw new KubeError(request, response);
    return response.body as ListPage<T>;
  }

  replace(page: ListPage<T>): void {
    const listed = new Map((page.items ?? []).map((item) => [keyOf(item), item]));
    for (const key of [...this.cache.keys()]) if (!listed.has(key)) this.set(key, undefined);
    for (const [key, item] of listed) this.set(key, item);
    this.version = page.metadata.resourceVersion;
  }

  async follow(): Promise<void> {
    const { clock, signal } = this.options;
    while (!signal.aborted) {
      if (this.version === undefined) {
        const page = await this.fetch().catch(() => undefined);
        if (page) this.replace(page);
      }
      const startedAtMs = clock.now();
      if (this.version !== undefined) await this.watch();
      if (clock.now() - startedAtMs < RETRY_MS) await clock.sleep(RETRY_MS, signal);
    }
  }

  private async watch(): Promise<void> {
    const query = `watch=true&timeoutSeconds=${WATCH_SECONDS}&resourceVersion=${this.version}`;
    const stream = this.transport.watch(`${pathOf(this.kind)}?${query}`, this.options.signal)[Symbol.asyncIterator]();
    for (;;) {
      // A broken connection is resumed like one that was closed.
      const next = await stream.next().catch(() => undefined);
      if (!next || next.done) return;
      const event = next.value;
      if (event.type === 'ERROR') {
        if (event.object.code === 410) this.version = undefined;
        await stream.return?.();
        return;
      }
      this.version = event.object.metadata.resourceVersion;
      if (event.type !== 'BOOKMARK')
        this.set(keyOf(event.object), event.type === 'DELETED' ? undefined : (event.object as T));
    }
  }

  private set(key: string, after: T | undefined): void {
    const before = this.cache.get(key);
    if (before?.metadata.resourceVersion === after?.metadata.resourceVersion) return;
    // After a relist, one name may stand for another object: listeners see the old one go first.
    if (before && after && before.metadata.uid !== after.metadata.uid) {
      this.set(key, undefined);
      this.set(key, after);
      return;
    }
    if (after) this.cache.set(key, after);
    else this.cache.delete(key);
    this.options.onChange?.(before, after);
  }
}
