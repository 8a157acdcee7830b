import type { KubeObject } from '../../../shared/model/kube.ts';
import { backOff, type RetryPorts } from '../retry.ts';
import type { KubeClient, ListOptions } from './client.ts';
import { type Kind, pathOf } from './kinds.ts';

export type ChangeType = 'ADDED' | 'MODIFIED' | 'DELETED';
export type WatchScope = ListOptions & { resourceVersion?: string };
/** Delivers events until the signal aborts. */
export type Follow = (signal: AbortSignal) => Promise<void>;

interface WatchListener<T> {
  onEvent(type: ChangeType, object: T): void;
  /** Some events are lost for good. */
  onGap(): void;
}

const MOST_FAILURES_IN_A_ROW = 6;

/** Fixes the starting point now, without listing the objects. Following resumes wherever the stream breaks. */
export async function openWatch<T extends KubeObject>(
  kube: KubeClient,
  ports: RetryPorts,
  kind: Kind<T>,
  scope: WatchScope,
  listener: WatchListener<T>,
): Promise<Follow> {
  const { namespace, resourceVersion: given, ...selectors } = scope;
  const path = pathOf(kind, { namespace });
  const latest = async (): Promise<string> => (await kube.listMetadata(kind, namespace)).resourceVersion;
  let resourceVersion = given ?? (await latest());

  async function stream(signal: AbortSignal): Promise<void> {
    const query = new URLSearchParams({ ...selectors, watch: 'true', allowWatchBookmarks: 'true', resourceVersion });
    for await (const event of kube.transport.watch(`${path}?${query}`, signal)) {
      if (event.type !== 'ERROR') {
        resourceVersion = event.object.metadata.resourceVersion ?? resourceVersion;
        if (event.type !== 'BOOKMARK') listener.onEvent(event.type, event.object as T);
      } else if (event.object.code === 410) {
        resourceVersion = await latest();
        return listener.onGap();
      } else {
        const { code, message } = event.object;
        throw new Error(`Kubernetes answered ${code} to a watch on ${kind.plural}: ${message}`);
      }
    }
  }

  return async (signal) => {
    for (let failures = 0; !signal.aborted; ) {
      try {
        await stream(signal);
        failures = 0;
      } catch (error) {
        if (++failures >= MOST_FAILURES_IN_A_ROW) throw error;
      }
      if (!signal.aborted) await backOff(ports, failures);
    }
  };
}
