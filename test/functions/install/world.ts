// Just enough of EKS, EC2, an API server and CloudFormation for the installer.
import { CreateTagsCommand, DescribeTagsCommand } from '@aws-sdk/client-ec2';
import { createInstallHandler } from '../../../functions/install/handler.ts';
import { DEFAULT_POLICY } from '../../../shared/model/policy.ts';

function apiServer(objects) {
  return async ({ method, path, body }) => {
    const at = method === 'POST' ? `${path}/${body.metadata.name}` : path;
    const stored = objects.get(at);
    if (path.includes('dryRun') && [...objects.keys()].some((key) => key.endsWith('policybindings/dovetail-surge')))
      return { status: 403, body: { message: "ValidatingAdmissionPolicy 'dovetail-surge' with binding denied it" } };
    if (path.includes('?')) return { status: 200, body: { metadata: {}, items: [] } };
    if (method === 'DELETE') return { status: objects.delete(at) ? 200 : 404, body: {} };
    if (method === 'PATCH' && !body.data) return { status: 200, body: Object.assign(stored.metadata, body.metadata) };
    if (method === 'PATCH') return { status: 200, body: Object.assign(stored, { data: body.data }) };
    if (method === 'GET') {
      const answer = stored ? { status: 200, body: structuredClone(stored) } : { status: 404, body: {} };
      // A CRD is established only some time after its creation.
      if (stored?.spec?.versions) stored.status ??= { conditions: [{ type: 'Established', status: 'True' }] };
      return answer;
    }
    if (stored?.metadata.resourceVersion !== body.metadata.resourceVersion) return { status: 409, body: {} };
    const resourceVersion = String(Number(stored?.metadata.resourceVersion ?? 0) + 1);
    objects.set(at, structuredClone({ ...body, metadata: { ...body.metadata, resourceVersion } }));
    return { status: 200, body };
  };
}

function ec2(tags) {
  return async (command) => {
    const { input } = command;
    if (command instanceof DescribeTagsCommand) {
      const [ids, [key]] = ['resource-id', 'key'].map((name) => input.Filters.find(({ Name }) => Name === name).Values);
      const all = ids
        .filter((id) => tags[id]?.[key] !== undefined)
        .map((id) => ({ ResourceId: id, Value: tags[id][key] }));
      const start = Number(input.NextToken ?? 0);
      return { Tags: all.slice(start, start + 1), NextToken: start + 1 < all.length ? String(start + 1) : undefined };
    }
    for (const id of input.Resources) {
      if (!tags[id]) throw new Error(`The ID '${id}' does not exist`);
      for (const { Key, Value } of input.Tags) {
        if (command instanceof CreateTagsCommand) tags[id][Key] = Value;
        else if (tags[id][Key] === Value) delete tags[id][Key];
      }
    }
    return {};
  };
}

/** `transport` replaces the stand-in API server. Time is the process's own, so a test may fake it. */
export function installerWorld({ tags = {}, transport } = {}) {
  const objects = new Map();
  const replies = [];
  const api = { request: apiServer(objects) };
  const cluster = {
    endpoint: 'https://cluster.invalid',
    version: '1.34',
    certificateAuthority: { data: 'Y2E=' },
    kubernetesNetworkConfig: { serviceIpv4Cidr: '10.96.0.0/16' },
  };
  const sleep = (ms, signal) =>
    new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      signal?.addEventListener('abort', wake);
    });
  const ports = {
    settings: { clusterName: 'shop', region: 'us-east-1', policy: { ...DEFAULT_POLICY } },
    clock: { now: () => Date.now(), sleep },
    random: () => 0.5,
    logger: { info() {}, warn() {}, error() {} },
    aws: { eks: { send: async () => ({ cluster }) }, ec2: { send: ec2(tags) } },
    connect: () => transport ?? api,
    put: async (_url, body) => void replies.push(body),
  };
  async function send(RequestType, ResourceProperties = {}, more = {}) {
    const ids = { StackId: 'stack-1', RequestId: 'request-1', LogicalResourceId: 'Installation' };
    const physical = RequestType === 'Create' ? {} : { PhysicalResourceId: 'dovetail-request-1' };
    const event = {
      RequestType,
      ResourceProperties,
      ResponseURL: 'https://reply.invalid',
      ...ids,
      ...physical,
      ...more,
    };
    await createInstallHandler(ports)(event, { awsRequestId: 'r', getRemainingTimeInMillis: () => 300_000 });
    return JSON.parse(replies.at(-1));
  }
  return { ports, cluster, api, objects, replies, tags, send };
}
