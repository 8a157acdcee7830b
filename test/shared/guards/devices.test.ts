import { expect, it } from 'vitest';
import { checkManifests } from '../../../cli/check/check-manifests.ts';
import { daemonSet, deployment, pod } from '../../builders.ts';
import { going, host, pool, preview, whyKept } from '../disruption/previews.ts';

const CLAIMS = { resourceClaims: [{ name: 'gpu' }] };
const UNSUPPORTED = 'has resource claims, and dynamic resource allocation is not supported';

it('neither launches nor counts on a node for a pod with resource claims, and serves the others', () => {
  const plan = preview([pool(), host('a', 'large'), pod('train-1', CLAIMS), pod('web-1', { cpu: '3' })]);
  expect(plan.unschedulable).toEqual([{ pod: 'default/train-1', reasons: [expect.stringContaining(UNSUPPORTED)] }]);
  expect(plan.launches.flatMap(({ pods }) => pods)).toEqual(['default/web-1']);
});

it('keeps its node from consolidation, and says why', () => {
  const plan = preview([pool(), host('a', '4xlarge', { train: CLAIMS }), host('b', '4xlarge', { web: {} })]);
  expect(going(plan)).toEqual(['b']);
  expect(whyKept(plan, 'a')).toBe(`pod default/train ${UNSUPPORTED}`);
});

it('lets a node go whose only claim is an agent’s', () => {
  expect(going(preview([pool(), host('a', 'large', { agent: { ...CLAIMS, owner: 'DaemonSet' } })]))).toEqual(['a']);
});

it('warns of such a workload in check', () => {
  const findings = checkManifests([deployment('train', 1, CLAIMS), daemonSet('agent', CLAIMS)]);
  expect(findings.filter(({ rule }) => rule === 'resource-claims')).toMatchObject([
    { object: 'Deployment "default/train"', field: 'spec.template.spec.resourceClaims' },
  ]);
});
