import { expect, it } from 'vitest';
import { checkManifests } from '../../cli/check/check-manifests.ts';
import { deployment, disruptionBudget } from '../builders.ts';

const annotations = { 'dovetail/surge': 'true' };
const web = (options, spec) => {
  const made = deployment('web', 1, { annotations, ...options });
  return { ...made, spec: { ...made.spec, ...spec } };
};
const data = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data' },
  spec: { accessModes: ['ReadWriteOnce'] },
};

it.each([
  ['a PDB that a surge satisfies', [web(), disruptionBudget('web', { maxUnavailable: 0 })], /^$/],
  ['none, and such a PDB', [web({ annotations: {} }), disruptionBudget('web', { maxUnavailable: 0 })], /^$/],
  [
    '"false", and such a PDB',
    [web({ annotations: { 'dovetail/surge': 'false' } }), disruptionBudget('web', { maxUnavailable: 0 })],
    /^pdb-blocks-eviction/,
  ],
  ['a PDB that it does not', [web(), disruptionBudget('web', { minAvailable: 2 })], /^pdb-blocks-eviction/],
  ['a bad value', [web({ annotations: { 'dovetail/surge': 'True' } })], /^cannot-surge "True" is not/],
  ['the wrong place', [{ ...deployment('web', 1), metadata: { name: 'web', annotations } }], /pod template/],
  [
    '"false" in the wrong place',
    [{ ...deployment('web', 1), metadata: { name: 'web', annotations: { 'dovetail/surge': 'false' } } }],
    /pod template/,
  ],
  ['a StatefulSet', [{ ...web(), kind: 'StatefulSet' }], /only in a Deployment/],
  ['Recreate', [web({}, { strategy: { type: 'Recreate' } })], /^cannot-surge .*Recreate/],
  ['a disk', [web({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] }), data], /one node/],
])('checks dovetail/surge with %s', (_, objects, expected) => {
  const findings = checkManifests(JSON.parse(JSON.stringify(objects)));
  expect(findings.map(({ rule, message }) => `${rule} ${message}`).join()).toMatch(expected);
});
