import type { Kind, Ref } from '../../../functions/adapters/kube/kinds.ts';
import type { Clock } from '../../../functions/ports.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';

export interface ApiObject extends KubeObject {
  spec?: unknown;
  status?: unknown;
}

/** What admission may read. */
export interface StoreReader {
  clock: Clock;
  get<T extends KubeObject>(kind: Kind<T>, ref: Ref | string): T | undefined;
  list<T extends KubeObject>(kind: Kind<T>, namespace?: string): readonly T[];
}

/** What sets one kind apart on its way into the store. */
export interface Strategy<T extends KubeObject = ApiObject> {
  /** Fills in defaults and drops empty fields, on every write. */
  normalize?(object: T): T;
  /** On creation only, after `normalize`. May throw a refusal. */
  admit?(object: T, store: StoreReader): T;
  problems?(object: T, before: T | undefined): string[];
  /** For kinds that are deleted gracefully. */
  gracePeriod?(object: T, requested: number | undefined): number;
  /** What else changes when the object is first marked for deletion. */
  markDeleting?(object: T): T;
  /** A Namespace has finalizers in its spec, which keep it as those in its metadata do. */
  hasSpecFinalizers?(object: T): boolean;
}

export interface Resource extends Kind {
  namespaced: boolean;
  hasStatus?: boolean;
  hasGeneration?: boolean;
  /** Defined by a CRD. Only such objects are stored, and so listed, with their kind and apiVersion. */
  isCustom?: boolean;
  /** Its CRD is being deleted. */
  isTerminating?: boolean;
  /** Field selectors beyond the name and the namespace. */
  fields?: readonly string[];
  strategy?: Strategy;
}

/** The object as a GET or a watch shows it. */
export function withKind<T extends KubeObject>(resource: Resource, object: T): T {
  return resource.isCustom
    ? object
    : Object.freeze({ kind: resource.kind, apiVersion: resource.apiVersion, ...object });
}
