import type { Cache } from '../model/cache.ts';
import type { SizedType } from '../model/catalog.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import type { Labels, Requirement } from '../model/kube.ts';
import { meetsRequirement } from '../model/selectors.ts';

export const TENANCY_LABEL = 'karpenter.k8s.aws/instance-tenancy';

/** Of the burstable families, only T3 is sold as Dedicated Instances. */
const SHARED_ONLY = /^t(1|2|3a|4g)\./;

/** Dedicated hardware costs more, so it is used only where shared hardware is ruled out. */
function needsDedicated(requirements: readonly Requirement[]): boolean {
  return requirements.some((each) => each.key === TENANCY_LABEL && !meetsRequirement(each, 'default'));
}

/** A class's types as a pool with these requirements launches them. Equal inputs give the same array. */
export function withTenancy(
  types: readonly SizedType[],
  requirements: readonly Requirement[],
  cache: Cache,
): readonly SizedType[] {
  if (!needsDedicated(requirements)) return types;
  return cache.get(withTenancy, types, () =>
    types
      .filter((type) => !SHARED_ONLY.test(type.name))
      .map((type) => ({ ...type, labels: { ...type.labels, [TENANCY_LABEL]: 'dedicated' } })),
  );
}

export function isDedicated({ metadata, spec }: NodeClaim): boolean {
  return metadata.labels?.[TENANCY_LABEL] === 'dedicated' || needsDedicated(spec.requirements ?? []);
}

/** What a claim's node has in place of its type's own label. */
export function tenancyLabels(claim: NodeClaim): Labels {
  return isDedicated(claim) ? { [TENANCY_LABEL]: 'dedicated' } : {};
}
