// A webhook runs in pods, and pods need nodes. One that must approve Dovetail's writes can keep a cluster empty for good.
import type { KubeClient } from '../../functions/adapters/kube/client.ts';
import { kind } from '../../functions/adapters/kube/kinds.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import { failure, type Outcome, ok, warning } from './result.ts';

export interface ServiceRef {
  namespace: string;
  name: string;
}

interface Webhook {
  name: string;
  failurePolicy?: string;
  clientConfig: { service?: ServiceRef };
  rules?: { apiGroups?: string[]; resources?: string[]; operations?: string[] }[];
  objectSelector?: object;
  matchConditions?: unknown[];
}

type Configuration = KubeObject & { webhooks?: Webhook[] };
type EndpointSlice = KubeObject & { endpoints?: { conditions?: { ready?: boolean } }[] | null };

const CONFIGURATIONS = ['Validating', 'Mutating'].map((sort) =>
  kind<Configuration>(
    'admissionregistration.k8s.io/v1',
    `${sort}WebhookConfiguration`,
    `${sort.toLowerCase()}webhookconfigurations`,
  ),
);
const ENDPOINT_SLICES = kind<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice', 'endpointslices');

/** Without these no node is launched, or Dovetail is not installed. */
const REQUIRED_WRITES = [
  ['karpenter.sh', 'nodeclaims'],
  ['karpenter.sh', 'nodeclaims/status'],
  ['karpenter.k8s.aws', 'ec2nodeclasses/status'],
  ['', 'nodes'],
  ['', 'namespaces'],
  ['', 'configmaps'],
  ['coordination.k8s.io', 'leases'],
  ['apiextensions.k8s.io', 'customresourcedefinitions'],
  ['rbac.authorization.k8s.io', 'clusterroles'],
  ['rbac.authorization.k8s.io', 'clusterrolebindings'],
  ['rbac.authorization.k8s.io', 'roles'],
  ['rbac.authorization.k8s.io', 'rolebindings'],
] as const;

export async function checkWebhooks(kube: KubeClient): Promise<Outcome[]> {
  const configurations = (await Promise.all(CONFIGURATIONS.map((each) => kube.list(each)))).flat();
  const outcomes: Outcome[] = [];
  for (const webhook of configurations.flatMap(({ webhooks }) => webhooks ?? [])) {
    const { service } = webhook.clientConfig;
    const intercepted = REQUIRED_WRITES.filter(([group, resource]) => intercepts(webhook, group, resource)).map(
      ([, name]) => name,
    );
    if (!service || webhook.failurePolicy === 'Ignore' || intercepted.length === 0) continue;
    const detail = `The webhook ${webhook.name} must approve writes to ${intercepted.join(', ')}`;
    const fix =
      'Exempt the group dovetail:runtime with matchConditions, or run its pods on nodes that Dovetail does not own';
    const isNarrowed = Object.keys(webhook.objectSelector ?? {}).length > 0 || webhook.matchConditions?.length;
    if (await hasReadyEndpoint(kube, service))
      outcomes.push(warning(`${detail}, and would refuse them with no nodes`, fix));
    else
      outcomes.push(
        (isNarrowed ? warning : failure)(
          `${detail}, and has no ready pod`,
          `Get its pods running, or delete it. ${fix}`,
        ),
      );
  }
  return outcomes.length > 0 ? outcomes : [ok('No webhook can block the launch of a first node')];
}

export async function hasReadyEndpoint(kube: KubeClient, { namespace, name }: ServiceRef): Promise<boolean> {
  const slices = await kube.list(ENDPOINT_SLICES, { namespace, labelSelector: `kubernetes.io/service-name=${name}` });
  return slices.some(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready !== false));
}

function intercepts({ rules = [] }: Webhook, group: string, resource: string): boolean {
  const [plural, subresource] = resource.split('/');
  const spellings = [resource, '*/*', `${plural}/*`, subresource ? `*/${subresource}` : '*'];
  const hasAny = (list: string[] = [], ...values: string[]): boolean => values.some((value) => list.includes(value));
  return rules.some(
    (rule) =>
      hasAny(rule.apiGroups, group, '*') &&
      hasAny(rule.resources, ...spellings) &&
      hasAny(rule.operations, 'CREATE', 'UPDATE', '*'),
  );
}
