import { currentLabelName, WELL_KNOWN_LABELS, withAliases } from '../catalog/labels.ts';
import type { Cache } from '../model/cache.ts';
import type { Pod, Taint } from '../model/kube.ts';
import { LABEL, TAINT } from '../model/names.ts';
import { isWorkloadPod } from '../model/pods.ts';
import type { Machine } from '../snapshot/types.ts';
import type { Labelled } from './node-rules.ts';

/** A node as the rules see it: one that exists, one that is booting, or one that is only planned. */
export interface NodeInfo extends Labelled {
  taints: readonly Taint[];
  pods: readonly Pod[];
  /** Stands for any number of new nodes with these labels, so rules about single hosts do not apply to it. */
  isSite?: boolean;
}

/** Every node of ours ends up with these. */
export const LIFECYCLE_LABELS = { [LABEL.registered]: 'true', [LABEL.initialized]: 'true' };

const OFFERING_LABELS: readonly string[] = [LABEL.zone, LABEL.zoneId, LABEL.capacityType];

export function nodeInfoOf(machine: Machine, cache: Cache): NodeInfo {
  return cache.get(nodeInfoOf, machine, () => {
    const { name, pods, labels } = machine;
    const taints = [...machine.taints];
    // A search marks a machine as leaving before anything has tainted it.
    if (machine.phase === 'leaving') taints.push({ key: TAINT.disrupted, effect: 'NoSchedule' });
    if (machine.node) return { name, pods, taints, labels };
    return {
      name,
      pods,
      taints,
      labels: withAliases({ [LABEL.hostname]: name, ...LIFECYCLE_LABELS, ...labels }),
      mayGain: (key) => isUndecided(currentLabelName(key), machine),
    };
  });
}

function isUndecided(key: string, machine: Machine): boolean {
  return OFFERING_LABELS.includes(key) || (WELL_KNOWN_LABELS.has(key) && !(LABEL.instanceType in machine.labels));
}

/** A leaving node stays a spread domain for as long as it exists, but its workload pods will be gone. */
export function afterDrain(machine: Machine, cache: Cache): Machine {
  if (machine.phase !== 'leaving') return machine;
  return cache.get(afterDrain, machine, () => ({
    ...machine,
    pods: machine.pods.filter((pod) => !isWorkloadPod(pod)),
  }));
}
