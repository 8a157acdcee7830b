import type { NodeOverlay } from '../model/karpenter.ts';
import type { Requirement } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { nodeOverlaySpec } from '../model/schemas/node-overlay.ts';
import { error, type Finding, warning } from './finding.ts';
import { checkNotRestricted } from './labels.ts';
import { checkShape } from './shape.ts';
import { soundParts } from './sound-parts.ts';

/** How many of these a node has follows from what is attached to it. GPUs are not among them, as they can be shared. */
const FIXED_RESOURCES = [
  'vpc.amazonaws.com/pod-eni',
  'vpc.amazonaws.com/efa',
  'aws.amazon.com/neuron',
  'aws.amazon.com/neuroncore',
  'habana.ai/gaudi',
];

/** Far above any instance's price, and far below where sums of prices lose their cents. */
const LARGEST_AMOUNT = 1e6;

/** Never throws, whatever the spec holds. Conflicts take the other overlays too; see `overlays/conflicts.ts`. */
export function checkNodeOverlay({ spec }: NodeOverlay): Finding[] {
  const malformed = checkShape(nodeOverlaySpec, spec, 'spec');
  const sound = soundParts(malformed);
  const resources = Object.keys(sound('spec.capacity', spec?.capacity) ?? {});
  const isIdle = malformed.length + resources.length === 0 && !spec?.price && !spec?.priceAdjustment;
  return [
    ...malformed,
    ...(sound('spec.requirements', spec?.requirements) ?? []).flatMap(checkRequirement),
    ...(['price', 'priceAdjustment'] as const)
      .filter((name) => Number.parseFloat(sound(`spec.${name}`, spec?.[name]) ?? '') > LARGEST_AMOUNT)
      .map((name) => error(`spec.${name}`, "is over a million; to rule nodes out, use the pool's requirements")),
    ...resources.flatMap(checkResource),
    ...(isIdle ? [warning('spec', 'changes nothing; set price, priceAdjustment or capacity')] : []),
  ];
}

function checkRequirement({ key }: Requirement, index: number): Finding[] {
  return key === LABEL.nodePool ? [] : checkNotRestricted(key, `spec.requirements[${index}].key`);
}

function checkResource(name: string): Finding[] {
  const field = `spec.capacity.${name}`;
  if (FIXED_RESOURCES.includes(name)) return [error(field, 'is decided by the instance type; remove it')];
  if (name === 'nodes') return [error(field, 'is what limits count nodes by; remove it')];
  return /\/|^hugepages-/.test(name)
    ? []
    : [
        warning(
          field,
          'is nothing that a pod can ask for; an extended resource has a domain, as in "example.com/fuse"',
        ),
      ];
}
