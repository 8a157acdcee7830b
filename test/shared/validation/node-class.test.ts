import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { describeFinding } from '../../../shared/validation/finding.ts';
import { checkNodeClass } from '../../../shared/validation/node-class.ts';
import { nodeClass } from '../../builders.ts';
import { damaged } from './damage.ts';

const said = (spec) => checkNodeClass(nodeClass(spec)).map((found) => `${found.severity} ${describeFinding(found)}`);
const disk = (ebs) => ({ blockDeviceMappings: [{ deviceName: '/dev/xvda', ebs: { volumeSize: '40Gi', ...ebs } }] });
const images = (...amiSelectorTerms) => ({ amiSelectorTerms });

const FULL = nodeClass({
  amiFamily: 'AL2023',
  ...images({ id: 'ami-0abc' }, { name: 'golden-*', owner: 'self' }, { tags: { a: '*' } }, { ssmParameter: '/ami' }),
  securityGroupSelectorTerms: [{ id: 'sg-01' }, { name: 'nodes' }],
  kubelet: {
    maxPods: 58,
    kubeReserved: { cpu: '200m', pid: '1000' },
    evictionHard: { 'memory.available': '2.5%' },
    evictionSoft: { 'nodefs.available': '3Gi' },
    evictionSoftGracePeriod: { 'nodefs.available': '1m30s' },
    imageGCHighThresholdPercent: 80,
    imageGCLowThresholdPercent: 60,
    clusterDNS: ['10.0.0.10'],
  },
  userData: '#!/bin/bash\necho hello',
  ...disk({ volumeType: 'gp3', throughput: 250, encrypted: true, kmsKeyID: 'alias/nodes' }),
  instanceStorePolicy: 'RAID0',
  metadataOptions: { httpPutResponseHopLimit: 2 },
  associatePublicIPAddress: false,
  detailedMonitoring: true,
  networkInterfaces: [{ networkCardIndex: 0, deviceIndex: 0, interfaceType: 'interface' }],
  connectionTracking: { udpTimeout: 30 },
  ipPrefixCount: 1,
  cpuOptions: { nestedVirtualization: 'enabled' },
  context: 'reserved',
  tags: { Name: 'node', 'karpenter.sh/discovery': 'sandbox' },
});

describe('checkNodeClass', () => {
  it('accepts every supported field', () => {
    expect(checkNodeClass(FULL)).toEqual([]);
  });

  it.each([
    { capacityReservationSelectorTerms: [] },
    { capacityReservationSelectorTerms: [{ id: 'cr-01' }], placementGroupSelector: { name: 'tight' } },
  ])('accepts %j', (spec) => {
    expect(said(spec)).toEqual([]);
  });

  it.each([
    [{ amiFamily: 'Bottlerocket' }, /^error .*amiFamily: does not suit the alias/],
    [images({ alias: 'bottlerocket@v20240807' }), /^error .*names no release.*bottlerocket@v1/],
    [
      { ...images({ alias: 'bottlerocket@latest' }), userData: '#!/bin/sh\nls' },
      /^error .*userData: is not TOML at line 2/,
    ],
    [
      { ...images({ alias: 'bottlerocket@1.46.0' }), userData: 'settings.kubernetes.max-pods = 9' },
      /^warning .*max-pods is replaced/,
    ],
    [{ ...images({ alias: 'windows2022@latest' }), instanceStorePolicy: 'RAID0' }, /^error .*not supported on Windows/],
    [{ ...images({ alias: 'windows2022@latest' }), userData: 'a</powershell>b' }, /^error .*would cut off/],
    [{ amiFamily: 'Custom', userData: 'join' }, /^warning .*karpenter.sh\/unregistered/],
    [{ kubelet: { clusterDNS: ["1.1.1.1' x"] } }, /^error .*not an IP address/],
    [
      { networkInterfaces: [{ networkCardIndex: 0, deviceIndex: 1, interfaceType: 'efa-only' }] },
      /^error .*needs a primary/,
    ],
    [images({ alias: 'al2023@20240807' }), /^error .*names no release/],
    [images({ id: 'ami-01' }), /^error spec: amiFamily is needed/],
    [images({ alias: 'al2023@latest' }, { id: 'ami-01' }), /^error .*must be the only term/],
    [{ subnetSelectorTerms: [] }, /^error spec.subnetSelectorTerms: must not be empty/],
    [{ subnetSelectorTerms: [{}] }, /^error .*needs one of id, tags/],
    [{ subnetSelectorTerms: [{ tags: {} }] }, /^error .*at least one tag/],
    [{ instanceProfile: 'nodes' }, /^error spec: role cannot be combined with instanceProfile/],
    [{ role: undefined }, /^error spec: needs one of role, instanceProfile/],
    [{ role: 'arn:aws:iam::111122223333:role/path/nodes' }, /^error spec.role: .*"nodes"/],
    [{ userdata: '' }, /^error spec.userdata: .*did you mean "userData"/],
    [{ userData: 'é'.repeat(9000) }, /^error spec.userData: has 18000 bytes/],
    [{ tags: { 'kubernetes.io/cluster/other': 'owned' } }, /^error spec.tags: .*is reserved/],
    [{ userData: 'MIME-Version: 1.0\n\necho' }, /^error spec.userData: .*names no boundary/],
    [{ tags: { 'dovetail/claim-uid': 'x' } }, /^error spec.tags: .*is reserved/],
    [{ tags: { note: 'x'.repeat(257) } }, /^error spec.tags.note/],
    [{ kubelet: { kubeReserved: { memory: '1GB' } } }, /^error .*memory: "1GB" is not a quantity/],
    [{ kubelet: { evictionHard: { memory: '5%' } } }, /^error .*takes only the keys memory.available/],
    [{ kubelet: { evictionSoft: { 'memory.available': '5%' } } }, /^error .*needs an entry in evictionSoftGracePeriod/],
    [disk({ volumeSize: '80' }), /^error .*is not a volume size/],
    [disk({ volumeSize: '65Ti' }), /^error .*over the 64Ti/],
    [disk({ volumeType: 'gp2', throughput: 200 }), /^error .*only to gp3/],
    [disk({ kmsKeyID: 'alias/a' }), /^warning .*encrypted: true/],
    [{ blockDeviceMappings: [{ ebs: { volumeSize: '1Gi' } }] }, /^error .*deviceName: is required/],
  ])('reports case %#', (spec, expected) => {
    expect(said(spec)).toEqual([expect.stringMatching(expected)]);
  });

  it.each([
    ['dovetail/reserved-enis', '-1'],
    ['dovetail/prefix-delegation', true],
  ])('refuses the annotation %s: %j', (name, value) => {
    const metadata = { name: 'default', annotations: { [name]: value } };
    expect(checkNodeClass({ ...FULL, metadata })).toMatchObject([
      { severity: 'error', field: `metadata.annotations.${name}` },
    ]);
  });

  it('never throws, whatever takes the place of a field', () => {
    fc.assert(
      fc.property(damaged(FULL.spec), (spec) =>
        checkNodeClass({ ...FULL, spec }).every(({ message }) => message !== ''),
      ),
      { seed: 1, numRuns: 500 },
    );
  });
});
