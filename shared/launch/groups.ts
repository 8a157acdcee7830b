import { EFA_RESOURCE } from '../catalog/allocatable.ts';
import { type AddressNeed, addressNeed, maxPodsOf } from '../catalog/density.ts';
import { imageFor } from '../catalog/images.ts';
import { bootedLabels } from '../catalog/labels.ts';
import { suitsClass } from '../catalog/suitability.ts';
import type { Catalog, InstanceType, Offering } from '../model/catalog.ts';
import { groupBy } from '../model/collections.ts';
import type { EC2NodeClass, NodeClaim } from '../model/karpenter.ts';
import { parseResources } from '../model/resources.ts';
import { isIpv6 } from './boot.ts';
import { AddressShortage, LaunchRefusal } from './refusal.ts';

/** CreateFleet takes no more launch templates than this. */
const MOST_GROUPS = 50;

/** By subnet ID. A subnet without a count is taken to have room. */
export type FreeAddresses = Record<string, number | undefined>;

export interface LaunchOrder {
  claim: NodeClaim;
  nodeClass: EC2NodeClass;
  offerings: readonly Offering[];
  catalog: Catalog;
  cluster: { serviceCidr: string };
}

export interface LaunchChoice {
  instanceType: string;
  zone: string;
  subnetId: string;
  imageId: string;
}

/** Offerings that one launch template can serve. Images and subnets go in the request, so they split no group. */
export interface LaunchGroup {
  maxPods: number;
  efaInterfaces: number;
  choices: LaunchChoice[];
}

interface Candidate {
  type: InstanceType;
  choice: LaunchChoice;
  free: number;
  need: AddressNeed;
}

/** Leaves out offerings that the class or the catalog has lost since the plan, and refuses when none is left. */
export function groupOfferings(order: LaunchOrder, free: FreeAddresses): LaunchGroup[] {
  const { claim, nodeClass } = order;
  const wantsEfa = (parseResources(claim.spec.resources?.requests)[EFA_RESOURCE] ?? 0) > 0;
  const groups = groupBy(withRoom(candidatesOf(order, free)), ({ type }) =>
    JSON.stringify([maxPodsOf(type, nodeClass), wantsEfa ? (type.efaInterfaces ?? 0) : 0]),
  );
  // Offerings come likeliest first, and so do their groups.
  return [...groups].slice(0, MOST_GROUPS).map(([key, members]) => {
    const [maxPods, efaInterfaces] = JSON.parse(key) as [number, number];
    return { maxPods, efaInterfaces, choices: members.map((member) => member.choice) };
  });
}

function candidatesOf(
  { claim, nodeClass, offerings, catalog, cluster }: LaunchOrder,
  free: FreeAddresses,
): Candidate[] {
  const { spec, status } = nodeClass;
  const types = new Map(catalog.instanceTypes.map((type) => [type.name, type]));
  const { pods = 1 } = parseResources(claim.spec.resources?.requests);
  const freeIn = (subnetId: string): number => free[subnetId] ?? Number.MAX_SAFE_INTEGER;
  // A fleet takes one subnet per zone. Without counts, the status has them roomiest first.
  const subnets = (status?.subnets ?? []).toSorted((a, b) => freeIn(b.id) - freeIn(a.id));
  const candidates = new Map<string, Candidate>();
  const losses = new Set<string>();

  for (const { instanceType, zone } of offerings) {
    const type = types.get(instanceType);
    const subnet = subnets.find((each) => each.zone === zone);
    const image = type && imageFor(status?.amis ?? [], bootedLabels(type, catalog.region, spec));
    if (!type) losses.add(`${catalog.region} no longer offers ${instanceType}`);
    else if (!subnet) losses.add(`it has no subnet in ${zone}`);
    else if (!image) losses.add(`it has no AMI for ${instanceType}`);
    else if (!suitsClass(type, nodeClass)) losses.add(`${instanceType} does not suit its settings`);
    else
      candidates.set(`${instanceType}/${zone}`, {
        type,
        choice: { instanceType, zone, subnetId: subnet.id, imageId: image.id },
        free: freeIn(subnet.id),
        need: addressNeed(type, nodeClass, pods, isIpv6(cluster)),
      });
  }
  if (candidates.size > 0) return [...candidates.values()];
  throw new LaunchRefusal(
    `it can launch none of the claim's offerings: ${[...losses].slice(0, 3).join(', ')}; ` +
      'check its subnetSelectorTerms and amiSelectorTerms',
  );
}

/** EC2 asks for one free address. A node whose pods get none is Ready, and runs nothing. */
function withRoom(candidates: readonly Candidate[]): Candidate[] {
  for (const level of ['usual', 'least'] as const) {
    const fitting = candidates.filter(({ free, need }) => free >= need[level]);
    if (fitting.length > 0) return fitting;
  }
  const least = Math.min(...candidates.map(({ need }) => need.least));
  const counts = new Set(candidates.map(({ choice, free }) => `${choice.subnetId} in ${choice.zone} has ${free}`));
  throw new AddressShortage(
    `the node and its pods need ${least} free addresses, and ${[...counts].slice(0, 3).join(', ')}; ` +
      'free some addresses, or select more subnets in subnetSelectorTerms',
  );
}
