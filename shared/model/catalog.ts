import type { Labels } from './kube.ts';
import type { Resources } from './resources.ts';

/** Those that AWS lists a price for. */
export type PricedCapacityType = 'spot' | 'on-demand';
export type CapacityType = PricedCapacityType | 'reserved';

/** One way to buy: a type, in a zone, on a market. */
export interface Offering {
  instanceType: string;
  zone: string;
  capacityType: CapacityType;
  pricePerHour: number;
  /** AWS's own price, where a NodeOverlay has set `pricePerHour`. */
  listPrice?: number;
  /** These three come from an EC2NodeClass, so no offering of a catalog has them. */
  reservationId?: string;
  placementGroupId?: string;
  partition?: number;
}

export type OfferingRef = Omit<Offering, 'pricePerHour' | 'listPrice'>;

export interface InstanceType {
  name: string;
  arch: 'amd64' | 'arm64';
  vcpus: number;
  memoryMib: number;
  cpuManufacturer?: string;
  hypervisor?: string;
  /** Of the default network card. */
  maxEnis: number;
  ipv4PerEni: number;
  podEnis?: number;
  gpu?: { count: number; manufacturer: string; name: string; memoryMib?: number };
  /** `neuronCores` counts those of all devices, and only AWS's own accelerators have them. */
  accelerator?: { count: number; manufacturer: string; name: string; neuronCores?: number };
  efaInterfaces?: number;
  networkCards?: number;
  nestsVirtualization?: boolean;
  /** It is sold in Capacity Blocks, so it is listed even if no market has a price for it. */
  isSoldInBlocks?: boolean;
  /** The kinds of placement group that it can launch into, where EC2 has said. */
  placementStrategies?: string[];
  localNvmeGb?: number;
  clockMhz?: number;
  networkMbps?: number;
  ebsMbps?: number;
  encryptsInTransit?: boolean;
  /** Shared attachments are also used up by network interfaces. */
  ebsAttachments?: { count: number; shared: boolean };
  /** The share of Spot instances reclaimed in a month, where it is known. */
  interruptionRate?: number;
  offerings: Offering[];
}

/** What AWS offers in one region. */
export interface Catalog {
  version: 1;
  region: string;
  /** RFC 3339. */
  pricedAt: string;
  /** When a stored catalog is next read from AWS: all of it, and its Spot prices alone. */
  due?: { allAtMs: number; spotAtMs: number };
  zones: { name: string; id?: string }[];
  instanceTypes: InstanceType[];
}

export interface SizedOffering extends Offering {
  /** The labels that the offering decides, such as its zone and capacity type. Equal ones share one object. */
  labels: Labels;
  /** What a node of it takes one of, if EC2 has only so many: see `stockOf`. Equal ones share one array. */
  stocks?: readonly string[];
}

/** An instance type as one EC2NodeClass boots it. */
export interface SizedType {
  name: string;
  /** The well-known labels that the type decides, under their current names. */
  labels: Labels;
  capacity: Resources;
  allocatable: Resources;
  /** How many EBS volumes its pods can attach. */
  volumeLimit: number;
  interruptionRate?: number;
  offerings: readonly SizedOffering[];
}
