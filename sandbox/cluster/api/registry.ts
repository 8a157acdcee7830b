import { type Kind, NAMESPACES, type Ref } from '../../../functions/adapters/kube/kinds.ts';
import { timestamp } from '../../../shared/model/duration.ts';
import type { KubeObject, ObjectMeta } from '../../../shared/model/kube.ts';
import { isEqual, withoutEmpty } from '../json.ts';
import {
  ApiError,
  badRequest,
  conflict,
  forbidden,
  invalid,
  noSuchPath,
  notFound,
  qualifiedName,
} from '../storage/errors.ts';
import { metadataProblems } from '../storage/metadata.ts';
import type { ApiObject, Resource } from '../storage/resource.ts';
import type { Store } from '../storage/store.ts';
import { type DeleteOptions, isRemovable, markedForDeletion } from './deletion.ts';

/** The alphabet has no vowels, so that generated names spell nothing. */
const SUFFIX_ALPHABET = 'bcdfghjklmnpqrstvwxz2456789';
const NAME_ATTEMPTS = 8;

/** The rules that every write obeys, whether it comes from a client or from a controller. */
export class Registry {
  constructor(
    readonly store: Store,
    private readonly random: () => number,
  ) {}

  require<T extends KubeObject>(kind: Kind<T>, ref: Ref): T {
    const object = this.store.get(kind, ref);
    if (!object) throw notFound(kind, ref.name);
    return object;
  }

  create<T extends KubeObject>(kind: Kind<T>, given: T): T {
    const resource = this.resourceOf(kind);
    const metadata = this.newMetadata(resource, given.metadata);
    this.checkNotTerminating(resource, metadata);
    const keepsStatus = !resource.hasStatus || resource.kind === 'Node';
    const normal = normalize(resource, { ...given, metadata, ...(!keepsStatus && { status: undefined }) });
    const object = decoding(resource, () => resource.strategy?.admit?.(normal, this.store) ?? normal);
    validate(resource, object, undefined);
    if (given.metadata.resourceVersion)
      throw new ApiError(500, undefined, 'resourceVersion should not be set on objects to be created');
    if (this.store.get(kind, metadata))
      throw new ApiError(409, 'AlreadyExists', `${qualifiedName(kind)} "${metadata.name}" already exists`);
    return this.store.put(resource, object) as T;
  }

  /** `subresource` decides whether the status or the rest is taken from the new version. */
  update<T extends KubeObject>(kind: Kind<T>, ref: Ref, change: (current: T) => T, subresource?: string): T {
    const resource = this.resourceOf(kind);
    const before = this.require(kind, ref);
    const given = change(before);
    if (given.metadata.name !== ref.name) throw badRequest('the name of the object does not match the name on the URL');
    const { resourceVersion } = given.metadata;
    if (resourceVersion && resourceVersion !== before.metadata.resourceVersion)
      throw conflict(kind, ref.name, 'the object has been modified; please apply your changes to the latest version');
    const object = normalize(resource, writablePart(resource, before, given, subresource === 'status'));
    validate(resource, object, before);
    const after = withGeneration(resource, before, object);
    if (!isRemovable(resource, after)) return this.store.put(resource, after) as T;
    this.store.remove(resource, before);
    return after as T;
  }

  /** Gives what is left of the object: undefined once it is gone. */
  delete<T extends KubeObject>(kind: Kind<T>, ref: Ref, options: DeleteOptions): T | undefined {
    const resource = this.resourceOf(kind);
    const before = this.require(kind, ref);
    checkPreconditions(kind, before, options.preconditions);
    const marked = markedForDeletion(resource, before, options, this.store.clock.now());
    if (!isRemovable(resource, marked)) return this.store.put(resource, marked) as T;
    // A pod is always seen terminating before it goes, even with no grace.
    const last = resource.strategy?.gracePeriod ? this.store.put(resource, marked) : before;
    this.store.remove(resource, last);
    return undefined;
  }

  resourceOf(kind: Kind): Resource {
    const resource = this.store.collection(kind)?.resource;
    if (!resource) throw noSuchPath();
    return resource;
  }

  private checkNotTerminating(resource: Resource, { name, namespace }: ObjectMeta): void {
    if (resource.isTerminating)
      throw forbidden(resource, '', 'create not allowed while custom resource definition is terminating');
    if (namespace && this.require(NAMESPACES, { name: namespace }).metadata.deletionTimestamp)
      throw forbidden(resource, name, `namespace ${namespace} is being terminated`);
  }

  private newMetadata(resource: Resource, given: ObjectMeta): ObjectMeta {
    const namespace = resource.namespaced ? given.namespace : undefined;
    let name = given.name;
    for (let attempt = 0; given.generateName && !given.name && attempt < NAME_ATTEMPTS; attempt++) {
      name = String(given.generateName).slice(0, 58) + this.draw(SUFFIX_ALPHABET, 5);
      if (!this.store.get(resource, { name, namespace })) break;
    }
    return {
      ...given,
      name,
      namespace,
      uid: this.newUid(),
      generation: resource.hasGeneration ? 1 : undefined,
      creationTimestamp: timestamp(this.store.clock.now()),
      deletionTimestamp: undefined,
      deletionGracePeriodSeconds: undefined,
    };
  }

  private newUid(): string {
    const parts = [8, 4, 4, 4, 4].map((length) => this.draw('0123456789abcdef', length));
    return parts.join('-') + this.store.version.toString(16).padStart(8, '0');
  }

  private draw(alphabet: string, length: number): string {
    let text = '';
    // The version is mixed in, so that names differ even when a test's random source is a constant.
    for (let salt = this.store.version; text.length < length; salt = Math.floor(salt / alphabet.length))
      text += alphabet[(Math.floor(this.random() * alphabet.length) + salt) % alphabet.length];
    return text;
  }
}

export function checkPreconditions(kind: Kind, { metadata }: KubeObject, wanted: DeleteOptions['preconditions']): void {
  for (const field of ['uid', 'resourceVersion'] as const)
    if (wanted?.[field] && wanted[field] !== metadata[field])
      throw conflict(kind, metadata.name, `Precondition failed: ${field} is ${metadata[field]}, not ${wanted[field]}`);
}

function writablePart(resource: Resource, before: ApiObject, given: ApiObject, isStatus: boolean): ApiObject {
  const { namespace, uid, creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds, generation } =
    before.metadata;
  const metadata = {
    ...given.metadata,
    namespace,
    creationTimestamp,
    deletionGracePeriodSeconds,
    generation,
    uid: given.metadata.uid || uid,
    deletionTimestamp: deletionTimestamp ?? given.metadata.deletionTimestamp,
  };
  if (isStatus) return { ...before, metadata: resource.isCustom ? before.metadata : metadata, status: given.status };
  return { ...given, metadata, ...(resource.hasStatus && { status: before.status }) };
}

function withGeneration(resource: Resource, before: ApiObject, after: ApiObject): ApiObject {
  const counted = (object: ApiObject): object => ({
    ...object,
    metadata: undefined,
    status: resource.hasStatus ? undefined : object.status,
  });
  if (!resource.hasGeneration || isEqual(counted(before), counted(after))) return after;
  return { ...after, metadata: { ...after.metadata, generation: (before.metadata.generation ?? 0) + 1 } };
}

function normalize(resource: Resource, { kind, apiVersion, ...rest }: ApiObject): ApiObject {
  const type = resource.isCustom && { apiVersion: resource.apiVersion, kind: resource.kind };
  const object = { ...type, ...rest, metadata: withoutEmpty(rest.metadata) };
  return decoding(resource, () => resource.strategy?.normalize?.(object) ?? object);
}

function validate(resource: Resource, object: ApiObject, before: ApiObject | undefined): void {
  const problems = decoding(resource, () => [
    ...metadataProblems(resource, object.metadata, before?.metadata),
    ...(resource.strategy?.problems?.(object, before) ?? []),
  ]);
  if (problems.length > 0) throw invalid(resource, object.metadata.name ?? '', problems);
}

/** Built-in kinds have no schema here: a field of the wrong type shows when a strategy trips over it. */
function decoding<T>(resource: Resource, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    throw badRequest(
      `the object cannot be handled as a ${resource.kind}: a field has the wrong type (${error.message})`,
    );
  }
}
