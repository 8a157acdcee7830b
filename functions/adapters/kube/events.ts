import { MINUTE_MS, timestamp } from '../../../shared/model/duration.ts';
import { hashOf } from '../../../shared/model/hash.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import type { KubeClient } from './client.ts';
import { EVENTS, type Kind, pathOf } from './kinds.ts';

export interface KubeEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

export const normal = (reason: string, message: string): KubeEvent => ({ type: 'Normal', reason, message });
export const warning = (reason: string, message: string): KubeEvent => ({ type: 'Warning', reason, message });

/** Events live an hour, so one that stays true is repeated twice in that time. */
const REPEAT_MS = 30 * MINUTE_MS;
const LONGEST_MESSAGE = 1024;
const LONGEST_NAME_PREFIX = 200;

/** Makes one attempt and never throws, as no action should fail or wait over its event. The name prevents duplicates. */
export async function recordEvent(
  kube: KubeClient,
  nowMs: number,
  kind: Kind,
  object: KubeObject,
  event: KubeEvent,
): Promise<void> {
  const { name, namespace, uid } = object.metadata;
  const period = Math.floor(nowMs / REPEAT_MS);
  const id = hashOf([uid, event.reason, event.message, period]);
  if (kube.recordedEvents.period !== period) kube.recordedEvents = { period, ids: new Set() };
  const { ids } = kube.recordedEvents;
  if (ids.has(id)) return;
  const metadata = {
    name: `${name.slice(0, LONGEST_NAME_PREFIX).replace(/[.-]+$/, '')}.${id}`,
    namespace: namespace ?? 'default',
  };
  const body = {
    apiVersion: EVENTS.apiVersion,
    kind: EVENTS.kind,
    metadata,
    involvedObject: { apiVersion: kind.apiVersion, kind: kind.kind, name, namespace, uid },
    ...event,
    message: event.message.slice(0, LONGEST_MESSAGE),
    source: { component: 'dovetail' },
    reportingComponent: 'dovetail',
    firstTimestamp: timestamp(nowMs),
    lastTimestamp: timestamp(nowMs),
    count: 1,
  };
  const path = pathOf(EVENTS, { namespace: metadata.namespace });
  const response = await kube.transport.request({ method: 'POST', path, body }).catch(() => undefined);
  if (response?.status === 201 || response?.status === 409) ids.add(id);
}
