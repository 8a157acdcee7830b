import { previewPlan } from '../../../shared/preview/plan.ts';
import { disruptionBudget, nodePool, ON_DEMAND, oneOf, ourNode, pod, snapshotOf } from '../../builders.ts';

export const TYPE = 'node.kubernetes.io/instance-type';
const CPUS = { large: '1930m', xlarge: '3920m', '2xlarge': '7910m', '4xlarge': '15890m' };

/** c6i sizes, whose price doubles with each step from $0.085. No budget binds. */
export function pool({ disruption, sizes = Object.keys(CPUS), ...rest } = {}) {
  const requirements = [ON_DEMAND[0], oneOf(TYPE, ...sizes.map((size) => `c6i.${size}`))];
  return nodePool({
    requirements,
    disruption: { consolidateAfter: '0s', budgets: [{ nodes: '100%' }], ...disruption },
    ...rest,
  });
}

/** A node of ours with pods, each given as its name and options. */
export function host(name, size, pods = {}, options = {}) {
  const tenants = Object.entries(pods).map(([podName, spec]) => pod(podName, { nodeName: name, ...spec }));
  return [...ourNode(name, { type: `c6i.${size}`, allocatable: { cpu: CPUS[size] }, ...options }), ...tenants];
}

export function pdb(app, disruptionsAllowed, { spec, ...status } = {}) {
  return {
    ...disruptionBudget(app, spec),
    status: { disruptionsAllowed, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1, ...status },
  };
}

export const preview = (objects, input) => previewPlan(snapshotOf(objects, input));
export const going = ({ disruptions }) => disruptions.flatMap(({ nodes }) => nodes).sort();
export const whyKept = ({ kept }, name) => kept.find(({ node }) => node === name)?.reasons.join('; ');
export const bought = ({ disruptions }) =>
  disruptions.flatMap(({ replacements }) => replacements.map(({ instanceType }) => instanceType)).sort();
