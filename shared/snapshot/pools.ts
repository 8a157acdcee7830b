import { currentLabelName, WELL_KNOWN_LABELS } from '../catalog/labels.ts';
import { isAvoided, offeringKey } from '../catalog/offerings.ts';
import { placementGroupOf } from '../catalog/reservations/placement-groups.ts';
import { sizeTypes } from '../catalog/sizing.ts';
import { withTenancy } from '../launch/tenancy.ts';
import type { Cache } from '../model/cache.ts';
import type { SizedOffering, SizedType } from '../model/catalog.ts';
import { groupBy } from '../model/collections.ts';
import { conditionOf } from '../model/conditions.ts';
import { timestamp } from '../model/duration.ts';
import { compareText } from '../model/hash.ts';
import type { EC2NodeClass, NodePool } from '../model/karpenter.ts';
import type { Requirement } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { isDeleting } from '../model/pods.ts';
import { parseResources, sumResources } from '../model/resources.ts';
import { meetsRequirement } from '../model/selectors.ts';
import { describeFinding, type Finding } from '../validation/finding.ts';
import { checkNodeClass } from '../validation/node-class.ts';
import { checkNodePool } from '../validation/node-pool.ts';
import { hasRebalanceRecommendation } from './machines.ts';
import { rulingOf } from './overlays/conflicts.ts';
import { withOverlays } from './overlays/types.ts';
import type { Machine, Pool, SnapshotInput, Sources } from './types.ts';

/** EKS Auto Mode keeps its own NodePools in the same API. */
const AUTO_MODE_GROUP = 'eks.amazonaws.com';
const NO_TYPES: readonly SizedType[] = [];

export function buildPools(sources: Sources, machines: readonly Machine[]): Pool[] {
  const machinesByPool = groupBy(machines, (machine) => machine.poolName);
  const avoided = avoidedOfferings(sources, machines);
  return sources.objects.nodePools
    .filter((object) => object.spec?.template?.spec?.nodeClassRef?.group !== AUTO_MODE_GROUP)
    .map((object) => buildPool(sources, object, machinesByPool.get(object.metadata.name) ?? [], avoided))
    .sort((a, b) => b.weight - a.weight || compareText(a.name, b.name));
}

/** An offering is avoided while any node of it has a rebalance recommendation, so that rebalancing cannot loop. */
function avoidedOfferings({ ledger, nowMs }: Sources, machines: readonly Machine[]): Set<string> {
  const atRisk = machines.filter(hasRebalanceRecommendation).map(({ labels }) =>
    offeringKey({
      instanceType: labels[LABEL.instanceType] ?? '',
      zone: labels[LABEL.zone] ?? '',
      capacityType: 'spot',
    }),
  );
  return new Set([...ledger.shunned.filter(({ untilMs }) => untilMs > nowMs).map(offeringKey), ...atRisk]);
}

function buildPool(
  sources: Sources,
  object: NodePool,
  machines: readonly Machine[],
  avoided: ReadonlySet<string>,
): Pool {
  const { cache } = sources;
  const { name } = object.metadata;
  const usage = sumResources(machines.map((machine) => machine.limitUsage));
  const errors = errorsIn(checkNodePool(object));
  const blank = {
    name,
    object,
    usage,
    weight: 0,
    labels: {},
    taints: [],
    startupTaints: [],
    requirements: [],
    limits: {},
    types: NO_TYPES,
  };
  if (errors.length > 0) return { ...blank, isValid: false, problems: errors };

  const { metadata, spec } = object.spec.template;
  const nodeClass = sources.objects.nodeClasses.find((candidate) => candidate.metadata.name === spec.nodeClassRef.name);
  const labels = { ...metadata?.labels, [LABEL.nodePool]: name, [LABEL.nodeClass]: spec.nodeClassRef.name };
  const requirements = (spec.requirements ?? []).map((requirement) => ({
    ...requirement,
    key: currentLabelName(requirement.key),
  }));
  // A template label such as a zone can only be true of the offerings that have it.
  const fromLabels = Object.entries(labels).map(
    ([key, value]): Requirement => ({ key: currentLabelName(key), operator: 'In', values: [value] }),
  );
  const wanted = [...requirements, ...fromLabels];
  const classProblem = problemOfClass(sources, spec.nodeClassRef.name, nodeClass);
  return {
    ...blank,
    isValid: true,
    nodeClass,
    classProblem,
    replicas: object.spec.replicas,
    problems: [classProblem, problemOfPool(sources, object)].filter((problem) => problem !== undefined),
    weight: object.spec.weight ?? 0,
    labels,
    taints: spec.taints ?? [],
    startupTaints: spec.startupTaints ?? [],
    requirements,
    limits: parseResources(object.spec.limits),
    types:
      nodeClass && !classProblem
        ? selectTypes(
            withOverlays(
              withTenancy(typesOfClass(sources, nodeClass), wanted, cache),
              rulingOf(sources).inForce,
              labels,
              cache,
            ),
            wanted,
            avoided,
            cache,
          )
        : NO_TYPES,
  };
}

function errorsIn(findings: readonly Finding[]): string[] {
  return findings.filter((finding) => finding.severity === 'error').map(describeFinding);
}

/** Empty for a class that is missing or invalid. */
export function typesOfClass(
  { catalog, ledger: { learnedMemory }, cache }: Pick<Sources, 'catalog' | 'ledger' | 'cache'>,
  nodeClass: EC2NodeClass | undefined,
): readonly SizedType[] {
  if (!nodeClass) return NO_TYPES;
  return cache.getWhile(typesOfClass, nodeClass, [catalog, learnedMemory], () =>
    errorsIn(checkNodeClass(nodeClass)).length > 0 ? NO_TYPES : sizeTypes(catalog, nodeClass, learnedMemory, cache),
  );
}

/** Why a class cannot launch. A preview takes one that nothing has resolved yet on trust. */
export function problemOfClass(
  sources: Pick<SnapshotInput, 'ownsEveryClaim'>,
  name: string,
  nodeClass: EC2NodeClass | undefined,
): string | undefined {
  const subject = `EC2NodeClass "${name}"`;
  if (!nodeClass) return `${subject} does not exist; create it, or correct the pool's nodeClassRef`;
  if (isDeleting(nodeClass)) return `${subject} is being deleted`;
  const errors = errorsIn(checkNodeClass(nodeClass));
  if (errors.length > 0) return `${subject} is not Ready: ${errors.join('; ')}`;
  const ready = conditionOf(nodeClass, 'Ready');
  if (ready && ready.status !== 'True') return `${subject} is not Ready: ${ready.message ?? ready.reason}`;
  const isCurrent = ready !== undefined && ready.observedGeneration === nodeClass.metadata.generation;
  // A status that Karpenter wrote is Ready without naming the group, and nodes would launch outside it.
  const lacksGroup = nodeClass.spec.placementGroupSelector && !placementGroupOf(nodeClass);
  return (isCurrent && !lacksGroup) || sources.ownsEveryClaim ? undefined : `${subject} is still being resolved`;
}

function problemOfPool(sources: Sources, object: NodePool): string | undefined {
  if (isDeleting(object)) return 'it is being deleted';
  const backoff = sources.ledger.poolBackoffs[object.metadata.name];
  if (backoff && backoff.untilMs > sources.nowMs) {
    return `it backs off until ${timestamp(backoff.untilMs)} after a failed launch: ${backoff.cause}`;
  }
  return undefined;
}

function selectTypes(
  types: readonly SizedType[],
  requirements: readonly Requirement[],
  avoided: ReadonlySet<string>,
  cache: Cache,
): readonly SizedType[] {
  const decisive = requirements.filter((requirement) => WELL_KNOWN_LABELS.has(requirement.key));
  const key = JSON.stringify([decisive, [...avoided]]);

  const allows = (type: SizedType, offering: SizedOffering): boolean =>
    decisive.every((requirement) =>
      meetsRequirement(requirement, offering.labels[requirement.key] ?? type.labels[requirement.key]),
    ) && !isAvoided(avoided, offering);
  return cache.getByText(selectTypes, types, key, () =>
    types
      .map((type) => ({ ...type, offerings: type.offerings.filter((offering) => allows(type, offering)) }))
      .filter((type) => type.offerings.length > 0),
  );
}

export function isStatic(pool: Pool): boolean {
  return pool.replicas !== undefined;
}
