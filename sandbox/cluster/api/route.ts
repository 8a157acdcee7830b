import type { Kind } from '../../../functions/adapters/kube/kinds.ts';
import type { KubeRequest } from '../../../functions/adapters/kube/transport.ts';
import { noSuchPath } from '../storage/errors.ts';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete' | 'deletecollection';

/** What a request asks for. A path that ends at the API version, as in discovery, has an empty plural. */
export interface Route {
  verb: Verb;
  /** Its `kind` is empty: a path holds only the plural. */
  target: Kind;
  namespace?: string;
  name?: string;
  subresource?: string;
  query: URLSearchParams;
}

export function parseRoute({ method, path }: KubeRequest): Route {
  const mark = path.includes('?') ? path.indexOf('?') : path.length;
  const query = new URLSearchParams(path.slice(mark + 1));
  const [root, ...parts] = path.slice(1, mark).split('/').map(decodeURIComponent);
  if (root !== 'api' && root !== 'apis') throw noSuchPath();
  const apiVersion = parts.splice(0, root === 'api' ? 1 : 2).join('/');
  const isScoped = parts[0] === 'namespaces' && parts.length > 2 && parts[2] !== 'status';
  const namespace = isScoped ? parts.splice(0, 2)[1] : undefined;
  const [plural = '', name, subresource] = parts;
  const verb = verbOf(method, name, query);
  return { verb, target: { apiVersion, plural, kind: '' }, namespace, name, subresource, query };
}

function verbOf(method: KubeRequest['method'], name: string | undefined, query: URLSearchParams): Verb {
  if (method === 'DELETE') return name ? 'delete' : 'deletecollection';
  if (method !== 'GET') return ({ POST: 'create', PUT: 'update', PATCH: 'patch' } as const)[method];
  if (name) return 'get';
  return ['true', '1'].includes(query.get('watch') ?? '') ? 'watch' : 'list';
}
