import { expect, it } from 'vitest';
import { fingerprintOf } from '../../../shared/snapshot/fingerprint.ts';
import { nodeClass, oneOf, snapshotOf } from '../../builders.ts';
import { host, pool, preview } from '../disruption/previews.ts';

const STATUS = {
  amis: [{ id: 'ami-1', requirements: [] }],
  subnets: [{ id: 'subnet-1', zone: 'us-east-1a' }],
  securityGroups: [{ id: 'sg-1' }, { id: 'sg-2' }],
  conditions: [{ type: 'Ready', status: 'True' }],
};
const resolved = (spec, status) => ({ ...nodeClass(spec), status: { ...STATUS, ...status } });

/** Why a full node, launched from the plain pool and class, has drifted under these. */
function driftUnder(changedPool, changedClass, edit = (fingerprint) => fingerprint) {
  const [object, claim, tenant] = host('a', 'large', { web: { cpu: '1500m' } });
  const launch = {
    version: 1,
    attempt: 0,
    network: { subnets: { 'us-east-1a': 'subnet-1' }, securityGroups: ['sg-2', 'sg-1'] },
  };
  claim.metadata.annotations['dovetail/launch'] = JSON.stringify(launch);
  claim.metadata.annotations['dovetail/fingerprint'] = JSON.stringify(
    edit(fingerprintOf(snapshotOf([pool(), resolved()]).pools[0])),
  );
  claim.status.imageID = 'ami-1';
  return preview([changedPool, changedClass, object, claim, tenant]).disruptions[0]?.detail;
}

it.each([
  ['a template label', pool({ labels: { team: 'a' } }), resolved(), 'NodePool labels changed'],
  [
    'a startup taint',
    pool({ template: { startupTaints: [{ key: 'cni', effect: 'NoSchedule' }] } }),
    resolved(),
    'NodePool startupTaints changed',
  ],
  [
    'requirements that exclude it',
    pool({ sizes: ['xlarge'] }),
    resolved(),
    'node.kubernetes.io/instance-type (c6i.large) no longer meets',
  ],
  ['user data', pool(), resolved({ userData: '#!/bin/sh' }), 'EC2NodeClass userData changed'],
  ['the AMI', pool(), resolved({}, { amis: [{ id: 'ami-2', requirements: [] }] }), 'its AMI is ami-1'],
  ['its subnet', pool(), resolved({}, { subnets: [{ id: 'subnet-2', zone: 'us-east-1a' }] }), 'its subnet subnet-1'],
  ['the security groups', pool(), resolved({}, { securityGroups: [{ id: 'sg-1' }] }), 'security groups sg-1'],
])('drifts on %s', (_, changedPool, changedClass, detail) => {
  expect(driftUnder(changedPool, changedClass)).toContain(detail);
});

it.each([
  [
    'weight, limits or disruption',
    pool({ weight: 9, limits: { cpu: '100' }, disruption: { consolidateAfter: '1h' } }),
    resolved(),
  ],
  [
    'requirements that still allow it',
    pool({
      requirements: [
        oneOf('karpenter.k8s.aws/instance-family', 'c6i'),
        oneOf('karpenter.sh/capacity-type', 'on-demand'),
      ],
    }),
    resolved(),
  ],
  ['a default that is spelt out', pool({ template: { expireAfter: '43200m', taints: [] } }), resolved()],
  ['another selector for the same subnet', pool(), resolved({ subnetSelectorTerms: [{ id: 'subnet-1' }] })],
  ['an added subnet', pool(), resolved({}, { subnets: [...STATUS.subnets, { id: 'subnet-2', zone: 'us-east-1a' }] })],
  [
    'a class that is not Ready',
    pool(),
    resolved({ userData: 'x' }, { amis: [], conditions: [{ type: 'Ready', status: 'False' }] }),
  ],
])('does not drift on %s', (_, changedPool, changedClass) => {
  expect(driftUnder(changedPool, changedClass)).toBeUndefined();
});

it('does not drift on a field that an older release did not record, or that a newer one did', () => {
  const other = ({ fields: { 'EC2NodeClass userData': _, ...fields } }) => ({
    version: 1,
    fields: { ...fields, 'EC2NodeClass later': 'abc' },
  });
  expect(driftUnder(pool(), resolved({ userData: '#!/bin/sh' }), other)).toBeUndefined();
});

it('keeps the hashes that claims have stored', () => {
  expect(
    fingerprintOf(snapshotOf([pool({ labels: { team: 'a' } }), resolved()]).pools[0]).fields,
  ).toMatchInlineSnapshot(`
    {
      "EC2NodeClass amiFamily": "8467c391338dc0a6",
      "EC2NodeClass associatePublicIPAddress": "77074ba4e1375737",
      "EC2NodeClass blockDeviceMappings": "77074ba4e1375737",
      "EC2NodeClass connectionTracking": "77074ba4e1375737",
      "EC2NodeClass context": "77074ba4e1375737",
      "EC2NodeClass cpuOptions": "77074ba4e1375737",
      "EC2NodeClass detailedMonitoring": "77074ba4e1375737",
      "EC2NodeClass instanceProfile": "77074ba4e1375737",
      "EC2NodeClass instanceStorePolicy": "77074ba4e1375737",
      "EC2NodeClass kubelet": "77074ba4e1375737",
      "EC2NodeClass metadataOptions": "77074ba4e1375737",
      "EC2NodeClass networkInterfaces": "77074ba4e1375737",
      "EC2NodeClass pod density": "089e9511b881e95d",
      "EC2NodeClass role": "a24c77dd5f3351c7",
      "EC2NodeClass tags": "77074ba4e1375737",
      "EC2NodeClass userData": "77074ba4e1375737",
      "NodePool annotations": "5465b825f3a707d6",
      "NodePool expireAfter": "f0b13ab30ad82c5d",
      "NodePool labels": "913cf7b13979d034",
      "NodePool nodeClassRef": "b77804141e9bf3c4",
      "NodePool startupTaints": "741638a53d5530bc",
      "NodePool taints": "741638a53d5530bc",
      "NodePool terminationGracePeriod": "77074ba4e1375737",
    }
  `);
});
