// A cluster of node groups with no NodePool, as `kubectl get -o json` would dump it.
import { seededRandom } from '../../../sandbox/random.ts';
import { daemonSet, disruptionBudget, node, pod } from '../../builders.ts';

const GROUPS = [
  { group: 'general', type: 'm5.2xlarge', cores: 8, gib: 29, capacityType: 'ON_DEMAND' },
  { group: 'general', type: 'm5.2xlarge', cores: 8, gib: 29, capacityType: 'ON_DEMAND' },
  { group: 'general', type: 'm5.2xlarge', cores: 8, gib: 29, capacityType: 'ON_DEMAND' },
  { group: 'memory', type: 'r5.2xlarge', cores: 8, gib: 60, capacityType: 'ON_DEMAND' },
  { group: 'batch', type: 'c5.4xlarge', cores: 16, gib: 28, capacityType: 'SPOT' },
];

export function estate(nodes) {
  const random = seededRandom(1, 'estate');
  const pick = (count) => Math.floor(random() * count);
  const objects = [daemonSet('logs', { cpu: '100m' }), disruptionBudget('ledger', { maxUnavailable: 0 })];
  for (let index = 0; index < nodes; index++) {
    const { group, type, cores, gib, capacityType } = GROUPS[index % GROUPS.length];
    const nodeName = `ip-10-0-${index >> 4}-${17 + (index % 16) * 13}.ec2.internal`;
    const labels = {
      'eks.amazonaws.com/nodegroup': group,
      'eks.amazonaws.com/capacityType': capacityType,
      'node.kubernetes.io/instance-type': type,
      'topology.kubernetes.io/zone': `us-east-1${'abc'[index % 3]}`,
    };
    objects.push(node(nodeName, { labels, allocatable: { cpu: `${cores * 1000 - 90}m`, memory: `${gib}Gi` } }));
    objects.push(pod(`logs-${index}`, { nodeName, owner: 'DaemonSet', cpu: '100m' }));
    if (index % 40 === 3) objects.push(pod(`ledger-${index}`, { nodeName, cpu: '500m', memory: '6Gi' }));
    const annotations = { 'karpenter.sh/do-not-disrupt': 'true' };
    if (index % 70 === 6) objects.push(pod(`reports-${index}`, { nodeName, annotations }));
    for (let count = 2 + pick(cores); count > 0; count--) {
      const app = pick(Math.min(300, 3 * nodes));
      const size = { cpu: `${100 + (app % 8) * 100}m`, memory: `${256 + (app % 11) * 224}Mi` };
      objects.push(pod(`${group}${app}-${objects.length}`, { nodeName, ...size }));
    }
  }
  return objects;
}
