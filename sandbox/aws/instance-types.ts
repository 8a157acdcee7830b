import {
  type _InstanceType,
  DescribeAvailabilityZonesCommand,
  DescribeInstanceTypeOfferingsCommand,
  DescribeInstanceTypesCommand,
  DescribeSpotPriceHistoryCommand,
  type InstanceTypeInfo,
  type PlacementGroupStrategy,
} from '@aws-sdk/client-ec2';
import type { Catalog, InstanceType, Offering } from '../../shared/model/catalog.ts';
import type { Context } from './context.ts';
import type { Inventory } from './inventory.ts';
import { type Fields, matcher, pageOf } from './query.ts';
import { awsError, notSimulated, type Route, route } from './service.ts';

/** Without a product in the request, EC2 mixes in the prices of other operating systems. */
const SPOT_PRODUCTS = [
  { product: 'Linux/UNIX', markup: 1 },
  { product: 'Windows', markup: 2.1 },
];
const SPOT_PRICE_AGE_MS = 3_600_000;

const TYPE_FIELDS: Fields<InstanceType> = {
  'instance-type': (type) => type.name,
  'processor-info.supported-architecture': architectureOf,
  'supported-virtualization-type': () => 'hvm',
  'supported-usage-class': usageClassesOf,
};

export function architectureOf(type: InstanceType): 'arm64' | 'x86_64' {
  return type.arch === 'arm64' ? 'arm64' : 'x86_64';
}

export function isMetal(type: InstanceType): boolean {
  return type.name.includes('.metal');
}

export function instanceTypeRoutes(context: Context, inventory: Inventory): Route[] {
  const { instanceTypes, zones } = inventory.catalog;
  const offerings = instanceTypes.flatMap((type) => type.offerings);
  return [
    route(DescribeInstanceTypesCommand, (input) => {
      const named: string[] | undefined = input.InstanceTypes;
      const unknown = named?.filter((name) => !inventory.type(name));
      if (unknown?.length) throw awsError('InvalidInstanceType', `These instance types do not exist: [${unknown}]`);
      const matches = matcher(input.Filters, TYPE_FIELDS);
      const isWanted = (type: InstanceType): boolean => matches(type) && (named?.includes(type.name) ?? true);
      const { items, NextToken } = pageOf(instanceTypes, isWanted, input, [5, 100]);
      return { InstanceTypes: items.map(describeType), NextToken };
    }),
    offeringsRoute(context, inventory, offerings),
    route(DescribeAvailabilityZonesCommand, (input) => {
      const matches = matcher<Catalog['zones'][number]>(input.Filters, {
        'zone-name': (zone) => zone.name,
        'zone-id': (zone) => zone.id,
        'zone-type': () => 'availability-zone',
        'opt-in-status': () => 'opt-in-not-required',
        state: () => 'available',
      });
      const named = zones.filter(
        ({ name, id = '' }) => (input.ZoneNames?.includes(name) ?? true) && (input.ZoneIds?.includes(id) ?? true),
      );
      return {
        AvailabilityZones: named.filter(matches).map(({ name, id }) => ({
          ZoneName: name,
          ZoneId: id,
          ZoneType: 'availability-zone',
          State: 'available',
          OptInStatus: 'opt-in-not-required',
          RegionName: context.region,
        })),
      };
    }),
    spotPriceRoute(context, inventory, offerings),
  ];
}

function offeringsRoute(context: Context, inventory: Inventory, offerings: readonly Offering[]): Route {
  const zonal = offerings.filter(({ capacityType }) => capacityType === 'on-demand');
  const regional = [...new Map(zonal.map((offering) => [offering.instanceType, offering])).values()];
  return route(DescribeInstanceTypeOfferingsCommand, (input) => {
    const { LocationType = 'region' } = input;
    if (LocationType === 'outpost') throw notSimulated('Outposts');
    const location = ({ zone }: Offering): string | undefined => {
      if (LocationType === 'region') return context.region;
      return LocationType === 'availability-zone' ? zone : inventory.zoneId(zone);
    };
    const matches = matcher<Offering>(input.Filters, { location, 'instance-type': (one) => one.instanceType });
    const { items, NextToken } = pageOf(LocationType === 'region' ? regional : zonal, matches, input);
    return {
      InstanceTypeOfferings: items.map((one) => ({
        InstanceType: one.instanceType,
        LocationType,
        Location: location(one),
      })),
      NextToken,
    };
  });
}

function spotPriceRoute(context: Context, inventory: Inventory, offerings: readonly Offering[]): Route {
  const prices = offerings
    .filter(({ capacityType }) => capacityType === 'spot')
    .flatMap((offering) => SPOT_PRODUCTS.map((product) => ({ offering, ...product })));
  return route(DescribeSpotPriceHistoryCommand, (input) => {
    if (!input.StartTime) throw notSimulated('90 days of Spot prices; pass StartTime for the current ones');
    const products = input.ProductDescriptions;
    const types: string[] | undefined = input.InstanceTypes;
    const matches = matcher<(typeof prices)[number]>(input.Filters, {
      'availability-zone': ({ offering }) => offering.zone,
      'instance-type': ({ offering }) => offering.instanceType,
      'product-description': ({ product }) => product,
    });
    const isWanted = (price: (typeof prices)[number]): boolean =>
      (products?.includes(price.product) ?? true) &&
      (types?.includes(price.offering.instanceType) ?? true) &&
      (input.AvailabilityZone ?? price.offering.zone) === price.offering.zone &&
      matches(price);
    const { items, NextToken } = pageOf(prices, isWanted, input, [1, 1000]);
    return {
      SpotPriceHistory: items.map(({ offering, product, markup }) => ({
        AvailabilityZone: offering.zone,
        AvailabilityZoneId: inventory.zoneId(offering.zone),
        InstanceType: offering.instanceType,
        ProductDescription: product,
        SpotPrice: (offering.pricePerHour * markup).toFixed(8),
        Timestamp: new Date(context.now() - SPOT_PRICE_AGE_MS),
      })),
      // This one call ends with an empty token rather than none.
      NextToken: NextToken ?? '',
    };
  });
}

export function strategiesOf(typeName: string): PlacementGroupStrategy[] {
  return /^t\d|-flex\./.test(typeName) ? ['partition', 'spread'] : ['cluster', 'partition', 'spread'];
}

function usageClassesOf(type: InstanceType): ('on-demand' | 'spot')[] {
  return [...new Set(type.offerings.map(({ capacityType }) => (capacityType === 'spot' ? 'spot' : 'on-demand')))];
}

function describeType(type: InstanceType): InstanceTypeInfo {
  return {
    InstanceType: type.name as _InstanceType,
    BareMetal: isMetal(type),
    Hypervisor: type.hypervisor as InstanceTypeInfo['Hypervisor'],
    SupportedUsageClasses: usageClassesOf(type),
    SupportedVirtualizationTypes: ['hvm'],
    PlacementGroupInfo: { SupportedStrategies: strategiesOf(type.name) },
    ProcessorInfo: {
      SupportedArchitectures: [architectureOf(type)],
      Manufacturer: type.cpuManufacturer && brandOf(type.cpuManufacturer),
      SupportedFeatures: type.nestsVirtualization ? ['nested-virtualization'] : undefined,
      SustainedClockSpeedInGhz: type.clockMhz && type.clockMhz / 1000,
    },
    VCpuInfo: { DefaultVCpus: type.vcpus },
    MemoryInfo: { SizeInMiB: type.memoryMib },
    InstanceStorageSupported: type.localNvmeGb !== undefined,
    InstanceStorageInfo: type.localNvmeGb ? { TotalSizeInGB: type.localNvmeGb, NvmeSupport: 'required' } : undefined,
    EbsInfo: {
      EbsOptimizedSupport: type.ebsMbps ? 'default' : 'unsupported',
      EbsOptimizedInfo: type.ebsMbps ? { MaximumBandwidthInMbps: type.ebsMbps } : undefined,
      MaximumEbsAttachments: type.ebsAttachments?.count,
      AttachmentLimitType: type.ebsAttachments && (type.ebsAttachments.shared ? 'shared' : 'dedicated'),
    },
    NetworkInfo: describeNetwork(type),
    ...describeDevices(type),
  };
}

function describeNetwork(type: InstanceType): InstanceTypeInfo['NetworkInfo'] {
  // A type with several EFA interfaces has a card for each, and pods can use only the default card.
  const cards = Array.from({ length: Math.max(1, type.efaInterfaces ?? 1) }, (_, index) => ({
    NetworkCardIndex: index,
    MaximumNetworkInterfaces: type.maxEnis,
    BaselineBandwidthInGbps: index === 0 && type.networkMbps ? type.networkMbps / 1000 : undefined,
  }));
  return {
    MaximumNetworkInterfaces: type.maxEnis * cards.length,
    MaximumNetworkCards: cards.length,
    DefaultNetworkCardIndex: 0,
    NetworkCards: cards,
    Ipv4AddressesPerInterface: type.ipv4PerEni,
    EncryptionInTransitSupported: type.encryptsInTransit ?? false,
    EfaSupported: type.efaInterfaces !== undefined,
    EfaInfo: type.efaInterfaces ? { MaximumEfaInterfaces: type.efaInterfaces } : undefined,
  };
}

function describeDevices({ gpu, accelerator }: InstanceType): Partial<InstanceTypeInfo> {
  const devices: Partial<InstanceTypeInfo> = {};
  if (gpu) {
    const Name = gpu.name.toUpperCase().replaceAll('-', ' ');
    const MemoryInfo = { SizeInMiB: gpu.memoryMib };
    devices.GpuInfo = { Gpus: [{ Name, Manufacturer: brandOf(gpu.manufacturer), Count: gpu.count, MemoryInfo }] };
  }
  if (!accelerator) return devices;
  const device = { Name: brandOf(accelerator.name), Count: accelerator.count };
  if (accelerator.neuronCores)
    devices.NeuronInfo = {
      NeuronDevices: [{ ...device, CoreInfo: { Count: accelerator.neuronCores / device.Count } }],
    };
  else
    devices.InferenceAcceleratorInfo = {
      Accelerators: [{ ...device, Manufacturer: brandOf(accelerator.manufacturer) }],
    };
  return devices;
}

function brandOf(name: string): string {
  return ['aws', 'amd', 'nvidia'].includes(name) ? name.toUpperCase() : name.charAt(0).toUpperCase() + name.slice(1);
}
