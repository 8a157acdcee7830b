// Packing with a toy catalog, whose sums can be done in the head: small, medium and large have 2, 4 and 8 CPUs at $1, $2
// and $4, On-Demand in zones a, b and c.
import { WELL_KNOWN_LABELS } from '../../../shared/catalog/labels.ts';
import { DEFAULT_POLICY } from '../../../shared/model/policy.ts';
import { meetsRequirement } from '../../../shared/model/selectors.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { nodePool, snapshotOf } from '../../builders.ts';
import { inZone, zone } from '../scheduling/builders.ts';

export const CPUS = 'karpenter.k8s.aws/instance-cpu';
export const TYPE = 'node.kubernetes.io/instance-type';
export const CAPACITY_TYPE = 'karpenter.sh/capacity-type';

function toyType(name, cpus) {
  const size = { cpu: cpus * 1000, memory: 2 ** 40, pods: 110 };
  const offerings = [...'abc'].map((letter) => ({
    instanceType: name,
    zone: zone(letter),
    capacityType: 'on-demand',
    pricePerHour: cpus / 2,
    labels: { ...inZone(letter), [CAPACITY_TYPE]: 'on-demand' },
  }));
  const labels = { [TYPE]: name, [CPUS]: String(cpus), 'kubernetes.io/arch': 'amd64' };
  return { name, labels, capacity: size, allocatable: size, volumeLimit: 2, offerings };
}

const TOY_TYPES = [toyType('small', 2), toyType('medium', 4), toyType('large', 8)];

export const pool = (name = 'general', spec = {}) => nodePool({ name, requirements: [], ...spec });

/** With one unrestricted pool, unless the objects have their own. */
export function toySnapshot(objects, policy = {}) {
  const hasPool = objects.flat(Infinity).some(({ kind }) => kind === 'NodePool');
  const snapshot = snapshotOf(hasPool ? objects : [pool(), objects], { policy: { ...DEFAULT_POLICY, ...policy } });
  const typesOf = ({ requirements }) =>
    TOY_TYPES.map((type) => ({
      ...type,
      offerings: type.offerings.filter(({ labels }) =>
        requirements.every(
          (each) =>
            !WELL_KNOWN_LABELS.has(each.key) || meetsRequirement(each, labels[each.key] ?? type.labels[each.key]),
        ),
      ),
    })).filter(({ offerings }) => offerings.length > 0);
  return { ...snapshot, pools: snapshot.pools.map((each) => ({ ...each, types: typesOf(each) })) };
}

export const plan = (objects, policy = {}) => packPods(toySnapshot(objects, policy));

export const names = (pods) => pods.map(({ metadata }) => metadata.name);
export const typesBought = ({ launches }) => launches.map(({ offerings }) => offerings[0].instanceType).sort();
export const costOf = ({ launches }) => launches.reduce((total, { offerings }) => total + offerings[0].pricePerHour, 0);
export const placed = ({ placements }) =>
  Object.fromEntries(placements.map(({ pod, machine }) => [pod.metadata.name, machine]));
export const refused = ({ unschedulable }) => names(unschedulable.map(({ pod }) => pod));
export const launchOf = ({ launches }, name) => launches.find(({ pods }) => names(pods).includes(name));

/** The last letters of the zones that a launch may end up in. */
export const zonesOf = ({ offerings, fallback }) =>
  [...new Set([...offerings, ...fallback].map((offering) => offering.zone.at(-1)))].sort().join('');

/** How many of an app's pods are launched, by `zonesOf`. */
export function countsByZone({ launches }, app) {
  const counts = {};
  for (const launch of launches)
    for (const { metadata } of launch.pods)
      if (metadata.labels.app === app) counts[zonesOf(launch)] = (counts[zonesOf(launch)] ?? 0) + 1;
  return counts;
}

/** The snapshot as a consolidation search would try it. */
export function draining(snapshot, name) {
  const machines = snapshot.machines.map((each) => (each.name === name ? { ...each, phase: 'leaving' } : each));
  return { ...snapshot, machines, demand: [...snapshot.demand, ...machines.find((each) => each.name === name).pods] };
}
