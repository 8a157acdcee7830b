// Which types can do what a class asks of them. EC2 refuses some of the others, and the rest launch but never boot.

import type { InstanceType } from '../model/catalog.ts';
import type { EC2NodeClass, NodeClassSpec } from '../model/karpenter.ts';
import { isNitro, podAddresses } from './density.ts';
import { imageFamilyNameOf, isWindows } from './families.ts';
import { suitsGroup } from './reservations/placement-groups.ts';

export function suitsClass(type: InstanceType, nodeClass: EC2NodeClass): boolean {
  const { spec } = nodeClass;
  return (
    bootsFamily(type, spec) &&
    suitsGroup(type, nodeClass) &&
    takesInterfaces(type, spec) &&
    takesNetworkSettings(type, spec) &&
    (spec.cpuOptions?.nestedVirtualization !== 'enabled' || type.nestsVirtualization === true) &&
    podAddresses(type, nodeClass) > 0
  );
}

function bootsFamily(type: InstanceType, spec: NodeClassSpec): boolean {
  const family = imageFamilyNameOf(spec);
  // Windows Server 2025 boots by UEFI, which Xen lacks.
  if (isWindows(spec)) return type.arch === 'amd64' && !type.accelerator && (family !== 'Windows2025' || isNitro(type));
  // AL2023 needs ARMv8.2, which the first Gravitons lack, and a Custom image may be built on it.
  return !type.name.startsWith('a1.') || family === 'AL2' || family === 'Bottlerocket';
}

function takesInterfaces(type: InstanceType, { networkInterfaces = [] }: NodeClassSpec): boolean {
  // Where the count of cards is not known, each EFA has one.
  const cards = type.networkCards ?? type.efaInterfaces ?? 1;
  return (
    networkInterfaces.every((each) => each.networkCardIndex < cards && each.deviceIndex < type.maxEnis) &&
    networkInterfaces.filter((each) => each.interfaceType === 'efa-only').length <= (type.efaInterfaces ?? 0)
  );
}

function takesNetworkSettings(
  type: InstanceType,
  { connectionTracking = {}, ipPrefixCount = 0 }: NodeClassSpec,
): boolean {
  if (Object.keys(connectionTracking).length > 0 && type.hypervisor !== 'nitro') return false;
  // Each prefix takes the place of one of the interface's secondary addresses.
  return ipPrefixCount === 0 || (isNitro(type) && ipPrefixCount < type.ipv4PerEni);
}
