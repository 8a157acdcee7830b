// The second count: claims, nodes, instances and pods, joined without any of the planner's code.
import type { CapacityType } from '../model/catalog.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import type { KubeObject, Labels, Node, Pod } from '../model/kube.ts';
import { ANNOTATION, LABEL, TAG, TAINT } from '../model/names.ts';
import type { Sources } from '../snapshot/types.ts';
import type { PriceList } from './prices.ts';
import { type Amounts, addAmounts, amountsIn, heldBy } from './requests.ts';

/** A pending or running EC2 instance that is tagged as the cluster's. */
export interface ClusterInstance {
  id: string;
  instanceType: string;
  zone: string;
  capacityType: CapacityType;
  launchedAtMs: number;
  tags: Record<string, string>;
}

interface Parts {
  claim?: NodeClaim;
  node?: Node;
  instance?: ClusterInstance;
}

/** One machine, by whichever of its claim, node and instance exist. */
export interface Unit extends Parts {
  name: string;
  /** Its NodePool or node group. */
  group: string;
  isOurs: boolean;
  instanceType?: string;
  zone?: string;
  capacityType: CapacityType;
  /** Undefined when there is no instance yet, or the catalog lacks its type. */
  pricePerHour?: number;
  createdAtMs: number;
  /** When it was deleted, put in a move or given notice. */
  leavingSinceMs?: number;
  /** Whether it is the planner's job to find its pods other room. */
  isVacated: boolean;
  pods: Pod[];
  allocatable: Amounts;
  requested: Amounts;
}

export interface Census {
  units: Unit[];
  /** Those that the scheduler has found no room for. */
  pending: Pod[];
}

const GROUP_LABELS = [LABEL.nodePool, 'eks.amazonaws.com/nodegroup', 'alpha.eksctl.io/nodegroup-name'];
const MIGRATED_UNTIL = 'dovetail/leaving-until';
const NO_GROUP = '(none)';

export function takeCensus(sources: Sources, priceOf: PriceList, instances: readonly ClusterInstance[] = []): Census {
  const live = sources.objects.pods.filter(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed');
  const podsByNode = new Map(sources.objects.nodes.map((node) => [node.metadata.name, [] as Pod[]]));
  for (const pod of live) podsByNode.get(pod.spec.nodeName ?? '')?.push(pod);
  const units = join(sources, instances).map((parts): Unit => {
    const pods = podsByNode.get(parts.node?.metadata.name ?? '') ?? [];
    const identity = identify(parts, sources);
    const allocatable = amountsIn(parts.node?.status?.allocatable);
    const labels = { ...parts.claim?.metadata.labels, ...parts.node?.metadata.labels };
    return {
      ...identity,
      pods,
      pricePerHour: priceOf(identity, labels),
      allocatable,
      requested: addAmounts(pods.map(heldBy)),
    };
  });
  return { units: units.sort((a, b) => (a.name < b.name ? -1 : 1)), pending: live.filter(isPending) };
}

/** A pod that would have to run somewhere else if its node went. */
export function isTenant(pod: Pod): boolean {
  const owner = ownerKindOf(pod);
  if (owner === 'DaemonSet' || owner === 'Node' || pod.metadata.annotations?.['kubernetes.io/config.mirror'])
    return false;
  // Any other terminating pod already has a successor, which is counted in its place.
  return !pod.metadata.deletionTimestamp || owner === 'StatefulSet';
}

export function ownerKindOf(pod: Pod): string | undefined {
  return pod.metadata.ownerReferences?.find(({ controller }) => controller)?.kind;
}

export function instanceIdIn(providerId: string | undefined): string | undefined {
  return /\/(i-[^/]+)$/.exec(providerId ?? '')?.[1];
}

function isPending(pod: Pod): boolean {
  const { spec, status, metadata } = pod;
  if (spec.nodeName || spec.schedulingGates?.length || status?.nominatedNodeName || metadata.deletionTimestamp)
    return false;
  const scheduled = status?.conditions?.find(({ type }) => type === 'PodScheduled');
  return isTenant(pod) && scheduled?.status === 'False' && scheduled.reason === 'Unschedulable';
}

function join({ objects }: Sources, instances: readonly ClusterInstance[]): Parts[] {
  const all: Parts[] = [];
  const byKey = new Map<string, Parts>();
  const add = (part: keyof Parts, value: Parts, keys: Record<string, string | undefined>): void => {
    const names = Object.entries(keys).flatMap(([kind, key]) => (key ? `${kind} ${key}` : []));
    // A claim with two instances gives two units: both are paid for.
    const known = names.map((name) => byKey.get(name)).find((parts) => parts && !parts[part]);
    const parts = Object.assign(known ?? {}, value);
    if (!known) all.push(parts);
    for (const name of names) byKey.set(name, parts);
  };
  for (const node of objects.nodes) {
    const provider = node.spec?.providerID;
    add('node', { node }, { provider, id: instanceIdIn(provider), name: provider ? undefined : node.metadata.name });
  }
  for (const claim of objects.nodeClaims) {
    const provider = claim.status?.providerID ?? launchedId(claim);
    const uid = provider ? undefined : claim.metadata.uid;
    add('claim', { claim }, { provider, id: instanceIdIn(provider), name: claim.status?.nodeName, uid });
  }
  for (const instance of instances)
    add('instance', { instance }, { id: instance.id, uid: instance.tags[TAG.claimUid] });
  return all;
}

/** The launch record names the instance a moment before the status does. */
function launchedId(claim: NodeClaim): string | undefined {
  return /"providerId":"([^"]+)"/.exec(claim.metadata.annotations?.[ANNOTATION.launch] ?? '')?.[1];
}

type Identity = Omit<Unit, 'pods' | 'allocatable' | 'requested' | 'pricePerHour'>;

function identify(parts: Parts, sources: Sources): Identity {
  const { claim, node, instance } = parts;
  const labels: Labels = { ...claim?.metadata.labels, ...node?.metadata.labels };
  const market = labels[LABEL.capacityType] ?? labels['eks.amazonaws.com/capacityType'] ?? '';
  const isOurs = claim
    ? ANNOTATION.order in (claim.metadata.annotations ?? {}) ||
      (sources.ownsEveryClaim === true && claim.spec.nodeClassRef.group === 'karpenter.k8s.aws')
    : instance?.tags[TAG.claimUid] !== undefined;
  const leavingSinceMs = leavingSince(parts, sources);
  const isMigrated = (timeOf(node?.metadata.annotations?.[MIGRATED_UNTIL]) ?? 0) > sources.nowMs;
  return {
    ...parts,
    isOurs,
    name: node?.metadata.name ?? claim?.metadata.name ?? instance?.id ?? '',
    group: GROUP_LABELS.map((key) => labels[key] ?? instance?.tags[key]).find(Boolean) ?? NO_GROUP,
    instanceType: instance?.instanceType ?? labels[LABEL.instanceType],
    zone: instance?.zone ?? labels[LABEL.zone],
    // The label says whether a node counts as reserved; it outlasts the reservation by up to one pass.
    capacityType: ['reserved', 'CAPACITY_BLOCK'].includes(market)
      ? 'reserved'
      : (instance?.capacityType ?? (/^spot$/i.test(market) ? 'spot' : 'on-demand')),
    createdAtMs: timeOf((claim ?? node)?.metadata.creationTimestamp) ?? instance?.launchedAtMs ?? 0,
    leavingSinceMs,
    isVacated: claim ? isOurs && leavingSinceMs !== undefined : isMigrated,
  };
}

function leavingSince({ claim, node }: Parts, { ledger, nowMs, ownsEveryClaim }: Sources): number | undefined {
  const marks = (object: KubeObject | undefined): (string | undefined)[] => [
    object?.metadata.deletionTimestamp,
    object?.metadata.annotations?.[ANNOTATION.interruptedAt],
  ];
  const taint = ownsEveryClaim ? node?.spec?.taints?.find(({ key }) => key === TAINT.disrupted) : undefined;
  const times = [
    ...[...marks(claim), ...marks(node), taint && (taint.timeAdded ?? '')]
      .filter((time) => time !== undefined)
      .map((time) => timeOf(time) ?? nowMs),
    ...ledger.moves.filter(({ claims }) => claims.includes(claim?.metadata.name ?? '')).map((move) => move.startedAtMs),
  ];
  return times.length > 0 ? Math.min(...times) : undefined;
}

function timeOf(text: string | undefined): number | undefined {
  return Date.parse(text ?? '') || undefined;
}
