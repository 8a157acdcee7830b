import { tenancyLabels } from '../../launch/tenancy.ts';
import { orderOf } from '../../model/claim-records.ts';
import { pickEntries } from '../../model/collections.ts';
import { isTrue } from '../../model/conditions.ts';
import type { NodeClaim } from '../../model/karpenter.ts';
import { LABEL } from '../../model/names.ts';
import { maxResources, minResources, parseResources } from '../../model/resources.ts';
import { instanceTypeOf } from '../expectation.ts';
import { typesOfClass } from '../pools.ts';
import type { Machine, Sources } from '../types.ts';
import { rulingOf } from './conflicts.ts';
import { overlaidPrice } from './nodes.ts';
import { addedCapacity, allocatableWith } from './overlay.ts';
import { matchingOfferings, overlaysForPool } from './types.ts';

/** A machine at its overlaid price. Until it is initialized it is trusted to have the overlays' resources too. */
export function overlaidMachine(sources: Sources, machine: Machine): Machine {
  const ruling = rulingOf(sources);
  if (ruling.inForce.length === 0) return machine;
  const { claim, phase } = machine;
  const isAwaited = claim && phase === 'booting' && !isTrue(claim, 'Initialized');
  return sources.cache.getWhile(overlaidMachine, machine, [ruling], () => ({
    ...machine,
    ...(isAwaited && expectedSize(sources, machine, claim)),
    pricePerHour: priceOf(sources, machine),
  }));
}

function priceOf(sources: Sources, { claim, node, labels, pricePerHour }: Machine): number {
  // Until EC2 has chosen, the price is that of the order, which was overlaid when it was planned.
  const isChosen = node !== undefined || claim?.metadata.labels?.[LABEL.instanceType] !== undefined;
  const type = isChosen ? instanceTypeOf(sources, labels) : undefined;
  return type ? overlaidPrice(sources, type, labels, pricePerHour) : pricePerHour;
}

function expectedSize(sources: Sources, machine: Machine, claim: NodeClaim): Partial<Machine> {
  const { inForce, poolLabels } = rulingOf(sources);
  const overlays = overlaysForPool(inForce, poolLabels.get(machine.poolName ?? '') ?? {});
  const { offerings = [], fallback = [] } = orderOf(claim) ?? {};
  const chosen = machine.labels[LABEL.instanceType];
  const names = new Set(chosen ? [chosen] : [...offerings, ...fallback].map(({ instanceType }) => instanceType));
  const nodeClass = sources.objects.nodeClasses.find(({ metadata }) => metadata.name === claim.spec.nodeClassRef.name);
  const candidates = typesOfClass(sources, nodeClass)
    .filter(({ name }) => names.has(name))
    .map((type) => ({ ...type, labels: { ...type.labels, ...tenancyLabels(claim) } }));
  const additions = candidates.map((type) =>
    addedCapacity(overlays.filter((overlay) => matchingOfferings(type, overlay).length > 0)),
  );
  const most = maxResources(additions);
  const least = minResources(candidates.map((type, at) => allocatableWith(type.allocatable, additions[at] ?? {})));
  // A node that reports too little keeps its pods until its launch fails, or each boot would buy them another.
  // Reported memory stands, as it is already without the huge pages.
  const reported = parseResources(machine.node?.status?.allocatable);
  const awaited = pickEntries(least, (amount, name) =>
    name === 'memory' ? !reported.memory : Object.hasOwn(most, name) && amount >= (reported[name] ?? 0),
  );
  return { allocatable: { ...machine.allocatable, ...awaited }, limitUsage: maxResources([machine.limitUsage, most]) };
}
