import type { ObjectMeta } from '../../../shared/model/kube.ts';
import { isEqual } from '../json.ts';
import { groupOf } from './errors.ts';
import type { Resource } from './resource.ts';

const ANNOTATION_BYTES = 256 * 1024;
const SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const SHORT_NAME = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  return SHORT_NAME.test(key.slice(slash + 1)) && (slash < 0 || isSubdomain(key.slice(0, slash)));
}

export function isLabelValue(value: unknown): boolean {
  return typeof value === 'string' && (value === '' || SHORT_NAME.test(value));
}

function isSubdomain(name: string): boolean {
  return name.length <= 253 && SUBDOMAIN.test(name);
}

export function metadataProblems(resource: Resource, metadata: ObjectMeta, before: ObjectMeta | undefined): string[] {
  const problems = before ? changeProblems(metadata, before) : nameProblems(resource, metadata.name);
  if (metadata.labels !== before?.labels) problems.push(...labelProblems('metadata.labels', metadata.labels));
  if (metadata.annotations !== before?.annotations) problems.push(...annotationProblems(metadata.annotations));
  for (const owner of metadata.ownerReferences ?? [])
    if (!owner.uid || !owner.name || !owner.kind || !owner.apiVersion)
      problems.push('metadata.ownerReferences: each needs an apiVersion, a kind, a name and a uid');
  return problems;
}

function nameProblems(resource: Resource, name: string): string[] {
  if (!name) return ['metadata.name: Required value: name or generateName is required'];
  const isFree = groupOf(resource) === 'rbac.authorization.k8s.io' || resource.kind === 'Event';
  if (isFree ? !/[/%]/.test(name) : isSubdomain(name)) return [];
  return [`metadata.name: Invalid value: "${name}": use at most 253 lower-case letters, digits, '-' and '.'`];
}

function changeProblems(metadata: ObjectMeta, before: ObjectMeta): string[] {
  const problems: string[] = [];
  if (metadata.uid !== before.uid) problems.push('metadata.uid: field is immutable');
  if (!isEqual(metadata.deletionTimestamp, before.deletionTimestamp))
    problems.push('metadata.deletionTimestamp: field is immutable');
  if (before.deletionTimestamp && metadata.finalizers?.some((name) => !before.finalizers?.includes(name)))
    problems.push('metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted');
  return problems;
}

export function labelProblems(field: string, labels: Record<string, unknown> | undefined): string[] {
  return Object.entries(labels ?? {})
    .filter(([key, value]) => value !== undefined && !(isLabelKey(key) && isLabelValue(value)))
    .map(
      ([key, value]) =>
        `${field}: Invalid value: "${key}": ${JSON.stringify(value)}: use text of at most 63 letters, digits, '-', '_' and '.'`,
    );
}

function annotationProblems(annotations: Record<string, unknown> | undefined): string[] {
  const problems: string[] = [];
  let bytes = 0;
  for (const [key, value] of Object.entries(annotations ?? {})) {
    if (value === undefined) continue;
    if (typeof value === 'string' && isLabelKey(key.toLowerCase())) bytes += key.length + Buffer.byteLength(value);
    else problems.push(`metadata.annotations: Invalid value: "${key}": needs a qualified name, and text as its value`);
  }
  if (bytes > ANNOTATION_BYTES)
    problems.push(`metadata.annotations: Too long: may not be more than ${ANNOTATION_BYTES} bytes`);
  return problems;
}
