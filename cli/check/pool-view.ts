import { builtInCatalog } from '../../shared/catalog/built-in.ts';
import { typeLabels, WELL_KNOWN_LABELS, withCurrentKeys } from '../../shared/catalog/labels.ts';
import type { NodePool } from '../../shared/model/karpenter.ts';
import type { Labels, Requirement, Taint } from '../../shared/model/kube.ts';
import { LABEL } from '../../shared/model/names.ts';
import { meetsAll, meetsRequirement, requirementsOfLabels } from '../../shared/model/selectors.ts';
import { errorsIn, type Finding, validParts } from '../../shared/validation/finding.ts';

export const TEMPLATE = 'spec.template.spec';

/** These labels do not narrow a pool's types here, because the catalog covers only one region's offerings. */
const OFFERING_LABELS: string[] = [LABEL.region, LABEL.zone, LABEL.zoneId, LABEL.capacityType];

/** A pool that may have errors. Its risks are judged from the parts that have none. */
export interface PoolView {
  object: NodePool;
  ifValid: ReturnType<typeof validParts>;
  /** Undefined when errors hide what it launches. */
  nodes?: { requirements: Requirement[]; taints: Taint[]; types: string[] };
}

export function viewOfPool(object: NodePool, findings: Finding[]): PoolView {
  const ifValid = validParts(errorsIn(findings));
  const { metadata, spec } = object.spec?.template ?? {};
  const given = ifValid(`${TEMPLATE}.requirements`, spec?.requirements);
  const taints = ifValid(`${TEMPLATE}.taints`, spec?.taints ?? []);
  const labels = ifValid('spec.template.metadata.labels', metadata?.labels ?? {});
  if (!given || !taints || !labels) return { object, ifValid };
  const fromLabels = requirementsOfLabels({ ...labels, [LABEL.nodePool]: object.metadata.name });
  const requirements = withCurrentKeys([...given, ...fromLabels]);
  return { object, ifValid, nodes: { requirements, taints, types: typesMeeting(requirements) } };
}

export function allows(requirements: Requirement[], key: string, value: string | undefined): boolean {
  return requirements.every((requirement) => requirement.key !== key || meetsRequirement(requirement, value));
}

export function allowsSpot(requirements: Requirement[]): boolean {
  return allows(requirements, LABEL.capacityType, 'spot');
}

let labelsByType: Map<string, Labels> | undefined;

/** A type that the pool names is assumed to exist, even if the catalog lacks it. */
function typesMeeting(requirements: Requirement[]): string[] {
  const { instanceTypes, region } = builtInCatalog();
  labelsByType ??= new Map(instanceTypes.map((type) => [type.name, typeLabels(type, region)]));
  const known = labelsByType;
  const typeRequirements = requirements.filter(
    ({ key }) => WELL_KNOWN_LABELS.has(key) && !OFFERING_LABELS.includes(key),
  );
  const named = requirements.flatMap(({ key, values = [] }) => (key === LABEL.instanceType ? values : []));
  return [...new Set([...known.keys(), ...named])].filter((name) => {
    const labels = known.get(name);
    return labels ? meetsAll(typeRequirements, labels) : allows(requirements, LABEL.instanceType, name);
  });
}
