import type { EC2NodeClass, NodeOverlay } from '../../shared/model/karpenter.ts';
import { LABEL } from '../../shared/model/names.ts';
import { quote } from '../../shared/validation/schema.ts';
import { isRecord } from '../manifests/scalars.ts';
import { counted } from '../terminal.ts';
import { budgetRisks } from './budget-risks.ts';
import { allows, allowsSpot, type PoolView, TEMPLATE } from './pool-view.ts';
import type { Risk } from './risk.ts';

/** Karpenter requires this many types before it replaces one Spot node by another. */
const FEWEST_SPOT_TYPES = 15;

export function poolRisks(pools: PoolView[], overlays: NodeOverlay[]): Risk[] {
  // No pod makes a static pool launch, so it needs no limits and its weight has no effect.
  const dynamic = pools.filter(({ object }) => object.spec?.replicas === undefined);
  return pools.flatMap((pool) => [
    ...(dynamic.includes(pool) ? noLimits(pool) : []),
    ...fewSpotTypes(pool),
    ...expiryWithoutDeadline(pool),
    ...budgetRisks(pool),
    ...(overlays.some((overlay) => pricesPool(overlay, pool)) ? [] : fallbackOutweighsSpot(pool, dynamic)),
  ]);
}

/** A pool that a NodeOverlay prices by name stands for a commitment, and is meant to fill first. */
function pricesPool(overlay: NodeOverlay, { object }: PoolView): boolean {
  const { price, priceAdjustment, requirements } = overlay.spec;
  return (
    (price ?? priceAdjustment) !== undefined &&
    requirements.some(
      ({ key, operator, values }) =>
        key === LABEL.nodePool && operator === 'In' && values?.includes(object.metadata.name),
    )
  );
}

export function classRisks(object: EC2NodeClass): Risk[] {
  // User data has variables of its own.
  const { userData: _, ...spec } = object.spec ?? {};
  return [...latestImage(object), ...placeholders(object, spec, 'spec')];
}

/** Guides leave `<CLUSTER_NAME>` or a shell variable for their readers to replace. */
function placeholders(object: EC2NodeClass, value: unknown, field: string): Risk[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => placeholders(object, item, `${field}[${index}]`));
  if (isRecord(value))
    return Object.entries(value).flatMap(([key, item]) => placeholders(object, item, `${field}.${key}`));
  const [found] = /<[\w -]+>|\$\{\w+\}/.exec(String(value)) ?? [];
  return found ? [{ rule: 'placeholder', object, field, message: `has the placeholder ${found}; fill it in` }] : [];
}

function latestImage(object: EC2NodeClass): Risk[] {
  const alias = object.spec?.amiSelectorTerms?.[0]?.alias;
  // Windows has no other alias.
  if (typeof alias !== 'string' || !alias.endsWith('@latest') || alias.startsWith('windows')) return [];
  const message = `${quote(alias)} replaces every node with an untested image whenever AWS releases one; pin a release`;
  return [{ rule: 'latest-image', object, field: 'spec.amiSelectorTerms[0].alias', message }];
}

function noLimits({ object }: PoolView): Risk[] {
  if (Object.keys(object.spec?.limits ?? {}).length > 0) return [];
  const message = 'is not set, so a runaway workload can launch nodes without end; set a cap, such as cpu: 1000';
  return [{ rule: 'no-limits', object, field: 'spec.limits', message }];
}

function fewSpotTypes({ object, nodes }: PoolView): Risk[] {
  if (!nodes || !allowsSpot(nodes.requirements) || nodes.types.length >= FEWEST_SPOT_TYPES) return [];
  const message =
    `allow Spot on ${counted(nodes.types.length, 'instance type')} of the built-in catalog, so one shortage can take ` +
    `many nodes at once; allow ${FEWEST_SPOT_TYPES} or more, by category and generation rather than by name`;
  return [{ rule: 'few-spot-types', object, field: `${TEMPLATE}.requirements`, message }];
}

function expiryWithoutDeadline({ object, ifValid }: PoolView): Risk[] {
  const field = `${TEMPLATE}.expireAfter`;
  const { expireAfter, terminationGracePeriod } = object.spec?.template?.spec ?? {};
  if ((ifValid(field, expireAfter) ?? 'Never') === 'Never' || terminationGracePeriod !== undefined) return [];
  const message =
    'has no terminationGracePeriod beside it, so a PDB, a Job or a do-not-disrupt pod can keep an expired node ' +
    'for ever; set one, such as 24h';
  return [{ rule: 'expiry-without-deadline', object, field, message }];
}

function fallbackOutweighsSpot(pool: PoolView, pools: PoolView[]): Risk[] {
  const { object, nodes } = pool;
  if (!nodes || allowsSpot(nodes.requirements) || !allows(nodes.requirements, LABEL.capacityType, 'on-demand'))
    return [];
  const types = new Set(nodes.types);
  const outweighed = pools.find(
    (other) =>
      other.nodes &&
      allowsSpot(other.nodes.requirements) &&
      weightOf(other) < weightOf(pool) &&
      other.nodes.types.some((type) => types.has(type)) &&
      // With a taint of its own, the pool is for other pods.
      nodes.taints.every(({ key }) => other.nodes?.taints.some((taint) => taint.key === key)),
  );
  if (!outweighed) return [];
  const message =
    `${weightOf(pool)} is above the ${weightOf(outweighed)} of the Spot pool ${quote(outweighed.object.metadata.name)}, ` +
    'and the heavier pool is tried first, so pods get On-Demand nodes; if this one is the fallback, make it the lighter';
  return [{ rule: 'fallback-outweighs-spot', object, field: 'spec.weight', message }];
}

/** NaN, which fails every comparison, for a weight that has an error. */
function weightOf({ object, ifValid }: PoolView): number {
  return ifValid('spec.weight', object.spec.weight ?? 0) ?? Number.NaN;
}
