import type { Kind } from '../../../functions/adapters/kube/kinds.ts';
import type { Status } from '../../../functions/adapters/kube/transport.ts';

type Details = Status['details'] & { retryAfterSeconds?: number };

/** A refusal, which reaches the client as a Status. */
export class ApiError extends Error {
  override name = 'ApiError';

  constructor(
    readonly code: number,
    readonly reason: string | undefined,
    message: string,
    readonly details?: Details,
  ) {
    super(message);
  }

  toStatus(): Status {
    const { code, reason, message, details } = this;
    const envelope = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure' };
    return { ...envelope, code, reason, message, details };
  }
}

export function success(code: number): object {
  return { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Success', code };
}

export function groupOf({ apiVersion }: { apiVersion: string }): string {
  return apiVersion.includes('/') ? apiVersion.slice(0, apiVersion.indexOf('/')) : '';
}

/** "pods", "deployments.apps" */
export function qualifiedName(kind: Kind): string {
  return groupOf(kind) ? `${kind.plural}.${groupOf(kind)}` : kind.plural;
}

export function badRequest(message: string): ApiError {
  return new ApiError(400, 'BadRequest', message);
}

export function forbidden(kind: Kind, name: string, cause: string): ApiError {
  return new ApiError(403, 'Forbidden', `${qualifiedName(kind)}${name && ` "${name}"`} is forbidden: ${cause}`);
}

export function notFound(kind: Kind, name: string): ApiError {
  return new ApiError(404, 'NotFound', `${qualifiedName(kind)} "${name}" not found`);
}

export function noSuchPath(): ApiError {
  return new ApiError(404, 'NotFound', 'the server could not find the requested resource');
}

export function conflict(kind: Kind, name: string, cause: string): ApiError {
  return new ApiError(409, 'Conflict', `Operation cannot be fulfilled on ${qualifiedName(kind)} "${name}": ${cause}`);
}

export function expired(message: string): ApiError {
  return new ApiError(410, 'Expired', message);
}

export function invalid(kind: Kind, name: string, problems: readonly string[]): ApiError {
  const causes = problems.map((message) => ({ reason: 'FieldValueInvalid', message }));
  return new ApiError(422, 'Invalid', `${kind.kind} "${name}" is invalid: ${problems.join('; ')}`, { causes });
}
