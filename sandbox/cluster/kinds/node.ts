import type { Node, Taint } from '../../../shared/model/kube.ts';
import { TAINT } from '../../../shared/model/names.ts';
import { withoutEmpty } from '../json.ts';
import { isLabelKey, isLabelValue } from '../storage/metadata.ts';
import type { Strategy } from '../storage/resource.ts';

const EFFECTS = ['NoSchedule', 'PreferNoSchedule', 'NoExecute'];

export const nodeStrategy: Strategy<Node> = {
  normalize({ spec, status, ...node }): Node {
    const allocatable = status?.allocatable ?? status?.capacity;
    return {
      ...node,
      spec: withoutEmpty({ ...spec, taints: spec?.taints?.map(withoutEmpty) }),
      status: { ...status, allocatable },
    };
  },

  admit(node): Node {
    const taints = node.spec?.taints ?? [];
    const notReady: Taint = { key: TAINT.notReady, effect: 'NoSchedule' };
    if (taints.some((taint) => isSameTaint(taint, notReady))) return node;
    return { ...node, spec: { ...node.spec, taints: [...taints, notReady] } };
  },

  problems(node, before): string[] {
    const taints = node.spec?.taints ?? [];
    const problems = taints.flatMap((taint, index) => {
      if (!isLabelKey(taint.key ?? '') || !isLabelValue(taint.value ?? '') || !EFFECTS.includes(taint.effect))
        return `spec.taints[${index}]: Invalid value: ${JSON.stringify(taint)}`;
      const isRepeat = taints.findIndex((other) => isSameTaint(taint, other)) < index;
      return isRepeat ? `spec.taints[${index}]: taints must be unique by key and effect pair` : [];
    });
    if (before?.spec?.providerID && before.spec.providerID !== node.spec?.providerID)
      problems.push('spec.providerID: Forbidden: it cannot change once set');
    return problems;
  },
};

export function isSameTaint(a: Taint, b: Taint): boolean {
  return a.key === b.key && a.effect === b.effect;
}
