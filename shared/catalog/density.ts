// How many pods a node has addresses for, and how many of its subnet's addresses they take.

import type { InstanceType } from '../model/catalog.ts';
import type { EC2NodeClass } from '../model/karpenter.ts';
import { isWindows } from './families.ts';

/** The VPC CNI's settings live in the cluster, and Karpenter's schema has no field for them. */
export const RESERVED_ENIS = 'dovetail/reserved-enis';
export const PREFIX_DELEGATION = 'dovetail/prefix-delegation';

/** A /28. */
const PREFIX_ADDRESSES = 16;
/** The CNI and kube-proxy use the host's address. */
const HOST_PODS = 2;
const KUBELET_DEFAULT_PODS = 110;
/** As EKS caps a managed node group's. */
const LARGE_NODE = { vcpus: 30, pods: 250 };

export interface Density {
  reservedEnis: number;
  delegatesPrefixes: boolean;
}

export function densityOf({ metadata: { annotations } }: EC2NodeClass): Density {
  return {
    reservedEnis: Number(annotations?.[RESERVED_ENIS]) || 0,
    delegatesPrefixes: annotations?.[PREFIX_DELEGATION] === 'true',
  };
}

/** Bare metal names no hypervisor, and is built on Nitro too. */
export function isNitro(type: InstanceType): boolean {
  return type.hypervisor !== 'xen';
}

/** The default card's interfaces, less those that have no address. */
function addressedEnis(type: InstanceType, { spec }: EC2NodeClass): number {
  const efas = spec.networkInterfaces?.filter(
    (each) => each.networkCardIndex === 0 && each.interfaceType === 'efa-only',
  );
  return type.maxEnis - (efas?.length ?? 0);
}

/** What Amazon Linux works out for itself. Each interface keeps one address. */
export function eniLimitedPods(type: InstanceType): number {
  return type.maxEnis * (type.ipv4PerEni - 1) + HOST_PODS;
}

function addressesPerSlot(type: InstanceType, nodeClass: EC2NodeClass): number {
  return densityOf(nodeClass).delegatesPrefixes && isNitro(type) ? PREFIX_ADDRESSES : 1;
}

/** Windows gives its pods addresses from the first interface only. */
export function podAddresses(type: InstanceType, nodeClass: EC2NodeClass): number {
  const enis = isWindows(nodeClass.spec) ? 1 : addressedEnis(type, nodeClass) - densityOf(nodeClass).reservedEnis;
  return Math.max(0, enis) * (type.ipv4PerEni - 1) * addressesPerSlot(type, nodeClass);
}

export function maxPodsOf(type: InstanceType, nodeClass: EC2NodeClass): number {
  const { kubelet } = nodeClass.spec;
  // A kubelet reads 0 as "not set".
  const pods = kubelet?.maxPods || defaultMaxPods(type, nodeClass);
  return kubelet?.podsPerCore ? Math.min(pods, kubelet.podsPerCore * type.vcpus) : pods;
}

function defaultMaxPods(type: InstanceType, nodeClass: EC2NodeClass): number {
  if (isWindows(nodeClass.spec)) return KUBELET_DEFAULT_PODS;
  const pods = podAddresses(type, nodeClass) + HOST_PODS;
  if (addressesPerSlot(type, nodeClass) === 1) return pods;
  return Math.min(pods, type.vcpus < LARGE_NODE.vcpus ? KUBELET_DEFAULT_PODS : LARGE_NODE.pods);
}

export interface AddressNeed {
  /** With fewer, some pod gets no address, however the CNI is tuned. */
  least: number;
  /** With the spare interface or prefix that the CNI keeps by default. */
  usual: number;
}

/** The IPv4 addresses that a node with this many pods takes from its own subnet. */
export function addressNeed(type: InstanceType, nodeClass: EC2NodeClass, pods: number, isIpv6: boolean): AddressNeed {
  const { reservedEnis, delegatesPrefixes } = densityOf(nodeClass);
  const { ipPrefixCount = 0 } = nodeClass.spec;
  // Under custom networking, pods take theirs from another subnet.
  if (isIpv6 || reservedEnis > 0) return { least: 1, usual: 1 };
  if (isNitro(type) && (delegatesPrefixes || ipPrefixCount > 0)) {
    const least = 1 + PREFIX_ADDRESSES * Math.max(ipPrefixCount, Math.ceil(pods / PREFIX_ADDRESSES));
    return { least, usual: least + PREFIX_ADDRESSES };
  }
  const enis = Math.min(type.maxEnis, Math.max(1, Math.ceil(pods / Math.max(1, type.ipv4PerEni - 1))));
  const usual = Math.min(type.maxEnis, enis + 1) * type.ipv4PerEni;
  // An overlay network gives more pods than the interfaces could.
  return { least: Math.min(usual, enis + pods), usual };
}
