import { DescribeClusterCommand } from '@aws-sdk/client-eks';
import type { Ports } from '../ports.ts';
import { eksToken } from './eks-token.ts';
import { KubeClient } from './kube/client.ts';
import { callAws } from './retry.ts';

export interface ClusterFacts {
  name: string;
  endpoint: string;
  /** Base64 of the PEM, as EKS gives it and nodes take it. */
  certificateAuthority: string;
  /** Such as "1.34". */
  version: string;
  serviceCidr: string;
}

export interface Cluster {
  facts: ClusterFacts;
  kube: KubeClient;
}

/** Short enough to notice a control-plane upgrade, and well inside a token's 15 minutes. */
const CACHE_MS = 5 * 60_000;

/** Returns a function that gives the cluster, asking EKS again only when its last answer is old. */
export function clusterConnector(ports: Ports<'eks'>): () => Promise<Cluster> {
  let cached: { cluster: Cluster; atMs: number } | undefined;
  let token: { value: string; atMs: number } | undefined;
  const isFresh = (atMs: number): boolean => ports.clock.now() - atMs < CACHE_MS;

  async function currentToken(): Promise<string> {
    if (!token || !isFresh(token.atMs)) token = { atMs: ports.clock.now(), value: await eksToken(ports) };
    return token.value;
  }

  /** A client caches what it has read, so it is kept for as long as its cluster is the same. */
  function clientFor({ endpoint, certificateAuthority: encoded }: ClusterFacts): KubeClient {
    const known = cached?.cluster;
    if (known?.facts.endpoint === endpoint && known.facts.certificateAuthority === encoded) return known.kube;
    const certificateAuthority = Buffer.from(encoded, 'base64').toString();
    return new KubeClient(ports.connect({ server: endpoint, certificateAuthority, token: currentToken }), ports);
  }

  return async () => {
    if (cached && isFresh(cached.atMs)) return cached.cluster;
    const facts = await describeCluster(ports);
    cached = { cluster: { facts, kube: clientFor(facts) }, atMs: ports.clock.now() };
    return cached.cluster;
  };
}

async function describeCluster(ports: Ports<'eks'>): Promise<ClusterFacts> {
  const name = ports.settings.clusterName;
  const { cluster } = await callAws(ports, () => ports.aws.eks.send(new DescribeClusterCommand({ name })));
  const network = cluster?.kubernetesNetworkConfig;
  const serviceCidr = network?.serviceIpv4Cidr ?? network?.serviceIpv6Cidr;
  const certificateAuthority = cluster?.certificateAuthority?.data;
  if (!cluster?.endpoint || !cluster.version || !certificateAuthority || !serviceCidr) {
    throw new Error(`EKS cluster "${name}" is ${cluster?.status} and has no endpoint yet; wait until it is ACTIVE`);
  }
  return { name, endpoint: cluster.endpoint, version: cluster.version, certificateAuthority, serviceCidr };
}
