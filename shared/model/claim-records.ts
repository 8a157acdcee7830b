// What Dovetail stores in annotations of claims and nodes. Each record is JSON with a format version.
import type { Offering } from './catalog.ts';
import type { KubeObject, Node } from './kube.ts';
import { ANNOTATION } from './names.ts';
import type { NodeClaim } from './node-claim.ts';

/** Room for pods of one shape. Another pod of that shape may take the seat of one that is gone. */
export interface PlannedPods {
  shape: string;
  /** As "namespace/name". */
  pods: string[];
}

/** What the planner asked for. */
export interface Order {
  version: 1;
  /** All on one market, likeliest first. Dropped once the instance exists, as is the fallback. */
  offerings: Offering[];
  /** On-Demand offerings to try when Spot has no capacity. */
  fallback: Offering[];
  seats: PlannedPods[];
  /** By shape: how many chunks of CapacityBuffers it was bought to have room for. */
  headroom?: Record<string, number>;
  /** The move that this claim is a replacement in. */
  move?: string;
  /** Made for a running instance whose claim was lost. Nothing vouches for that node, so it counts as drifted. */
  isOrphan?: boolean;
}

/** Our cordon on a new node. */
export interface CordonRecord {
  version: 1;
  claim: string;
  /** RFC 3339. */
  until: string;
}

type Fields = Record<string, unknown>;

const listOf = (value: unknown, isSound: (item: Fields) => boolean): boolean =>
  Array.isArray(value) && value.every((item) => item && isSound(item));
const areOfferings = (value: unknown): boolean => listOf(value, (item) => typeof item.instanceType === 'string');

/** By annotation: whether a version 1 record has the fields that its readers rely on. */
const IS_SOUND: Record<string, (record: Fields) => boolean> = {
  [ANNOTATION.order]: ({ offerings, fallback, seats }) =>
    areOfferings(offerings) && areOfferings(fallback) && listOf(seats, ({ pods }) => Array.isArray(pods)),
  [ANNOTATION.launch]: ({ attempt, providerId = '' }) => Number.isInteger(attempt) && typeof providerId === 'string',
  [ANNOTATION.cordon]: ({ until }) => !Number.isNaN(Date.parse(String(until))),
  [ANNOTATION.fingerprint]: () => true,
};

/**
 * Gives undefined for a record that is damaged or from a later release too, so that one object cannot stop the work on
 * all others. Whoever would buy or forget an instance because a record is absent must ask `damageOf` first.
 */
export function readRecord<T extends { version: 1 }>(object: KubeObject, annotation: string): T | undefined {
  const text = object.metadata.annotations?.[annotation];
  const record = (text && parseJson(text)) as Fields | undefined;
  return record?.version === 1 && IS_SOUND[annotation]?.(record) !== false ? (record as T) : undefined;
}

export function damageOf(object: KubeObject): string | undefined {
  const { name, annotations = {} } = object.metadata;
  const damaged = Object.keys(IS_SOUND).find((key) => key in annotations && !readRecord(object, key));
  return (
    damaged &&
    `${object.kind ?? 'Object'} "${name}": annotation ${damaged} is not a version 1 record; ` +
      'undo any edit to it, deploy the release that wrote it, or delete the object to have its node replaced'
  );
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** One that cannot be read asks for nothing. */
export function orderOf(claim: NodeClaim): Order | undefined {
  if (!isOurs(claim)) return undefined;
  return readRecord<Order>(claim, ANNOTATION.order) ?? { version: 1, offerings: [], fallback: [], seats: [] };
}

/** A hold that cannot be read has ended, so that its cordon is lifted. */
export function cordonOf(node: Node): CordonRecord | undefined {
  if (node.metadata.annotations?.[ANNOTATION.cordon] === undefined) return undefined;
  return readRecord<CordonRecord>(node, ANNOTATION.cordon) ?? { version: 1, claim: '', until: '1970-01-01T00:00:00Z' };
}

/** How far a claim's launch has got. */
export interface LaunchRecord<Request = unknown> {
  version: 1;
  /** Part of the client token. It rises only after EC2 has said that the last token bought nothing. */
  attempt: number;
  usesFallback?: boolean;
  /** Saved before the call, and replayed unchanged until EC2 gives a definite answer. */
  request?: Request;
  providerId?: string;
  imageId?: string;
  /** What the class had resolved when the request was made, to tell later whether it has drifted. */
  network?: { subnets: Record<string, string>; securityGroups: string[] };
  /** Set when the node was running before this claim was made for it. */
  nodeName?: string;
}

export function launchRecordOf<Request>(claim: NodeClaim): LaunchRecord<Request> {
  return readRecord<LaunchRecord<Request>>(claim, ANNOTATION.launch) ?? { version: 1, attempt: 0 };
}

export function providerIdOf(claim: NodeClaim): string | undefined {
  return claim.status?.providerID ?? launchRecordOf(claim).providerId;
}

/** "aws:///us-east-1a/i-0abc" gives "i-0abc". */
export function instanceIdOf(providerId: string | undefined): string | undefined {
  return providerId?.split('/').at(-1);
}

export function isOurs(claim: NodeClaim): boolean {
  return claim.metadata.annotations?.[ANNOTATION.order] !== undefined;
}

export function isInService(claim: NodeClaim): boolean {
  return claim.metadata.annotations?.[ANNOTATION.releasedAt] !== undefined;
}
