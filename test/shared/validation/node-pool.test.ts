import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { describeFinding } from '../../../shared/validation/finding.ts';
import { checkNodePool } from '../../../shared/validation/node-pool.ts';
import { nodePool, oneOf } from '../../builders.ts';
import { damaged } from './damage.ts';

const budget = (fields) => ({ disruption: { budgets: [{ nodes: '1', ...fields }] } });
const needs = (...requirements) => ({ requirements });
const taint = { key: 'team', value: 'ml', effect: 'NoSchedule' };
const said = (spec) => checkNodePool(nodePool(spec)).map((found) => `${found.severity} ${describeFinding(found)}`);

const FULL = nodePool({
  labels: { team: 'ml', 'node-restriction.kubernetes.io/tier': 'a' },
  requirements: [
    { ...oneOf('karpenter.k8s.aws/instance-family', 'c7g', 'm7g'), minValues: 2 },
    { key: 'karpenter.k8s.aws/instance-cpu', operator: 'Gte', values: ['4'] },
    { key: 'example.com/rack', operator: 'Exists' },
  ],
  template: {
    taints: [taint],
    startupTaints: [{ key: 'cni', effect: 'NoExecute' }],
    expireAfter: 'Never',
    terminationGracePeriod: '1h30m',
  },
  limits: { cpu: 100, memory: '1.5Ti', nodes: '20', 'nvidia.com/gpu': 0 },
  weight: 100,
  disruption: {
    consolidationPolicy: 'Balanced',
    consolidateAfter: '90s',
    budgets: [{ nodes: '100%' }, { nodes: '0', schedule: '0 9 * * mon-fri', duration: '8h0m0s', reasons: ['Drifted'] }],
  },
});

describe('checkNodePool', () => {
  it('accepts every supported field', () => {
    expect(checkNodePool(FULL)).toEqual([]);
  });

  it.each(['@daily', '@midnight', '*/15 0-6,22-23 1 jan *'])('accepts the schedule %s', (schedule) => {
    expect(said(budget({ schedule, duration: '1h' }))).toEqual([]);
  });

  it.each([
    [{ limits: { cpu: '20 cores' } }, /^error spec.limits.cpu: "20 cores" is not a quantity/],
    [{ limits: { cpu: -1 } }, /^error spec.limits.cpu: -1 is not a quantity of zero or more/],
    [{ limits: { cpus: 4 } }, /^warning spec.limits.cpus: .*did you mean "cpu"/],
    [{ weight: 101 }, /^error spec.weight: 101 is over the maximum of 100/],
    [{ wieght: 1 }, /^error spec.wieght: .*did you mean "weight"/],
    [{ replicas: -1 }, /^error spec.replicas: -1 is below the minimum of 0/],
    [{ name: 'a'.repeat(64) }, /^error metadata.name/],
    [{ template: { expireAfter: '30d' } }, /^error spec.template.spec.expireAfter: "30d" is not a duration/],
    [{ template: { expireAfter: '0s' } }, /^warning .*"Never"/],
    [{ template: { kubelet: {} } }, /^error .*move it to spec.kubelet/],
    [{ template: { nodeClassRef: undefined } }, /^error spec.template.spec.nodeClassRef: is required/],
    [{ template: { nodeClassRef: { group: 'x', kind: 'Y', name: 'z' } } }, /^error .*kind EC2NodeClass/],
    [{ template: { taints: [taint], startupTaints: [taint] } }, /^error .*startupTaints\[0\]: repeats/],
    [{ template: { taints: [{ ...taint, efect: 'x' }] } }, /^error .*taints\[0\].efect: .*did you mean "effect"/],
    [{ template: { taints: [{ ...taint, key: 'karpenter.sh/disrupted' }] } }, /^error .*key of your own/],
    [{ template: { taints: [{ ...taint, key: 'dovetail/next-to-go' }] } }, /^error .*key of your own/],
    [{ template: { taints: [{ ...taint, effect: 'noschedule' }] } }, /^error .*did you mean "NoSchedule"/],
    [{ disruption: { consolidationPolicy: 'WhenUnderutilized' } }, /^error .*now called "WhenEmptyOrUnderutilized"/],
    [{ disruption: { expireAfter: '1h' } }, /^error .*move it to spec.template.spec.expireAfter/],
    [budget({ nodes: '120%' }), /^error spec.disruption.budgets\[0\].nodes/],
    [budget({ schedule: '0 9 * * *' }), /^error .*schedule and duration go together/],
    [budget({ schedule: '0 22-6 * * *', duration: '1h' }), /^error .*schedule: .*cannot wrap around/],
    [budget({ schedule: '61 * * * *', duration: '1h' }), /^error .*is not a cron schedule/],
    [budget({ schedule: '0 0 9 * * *', duration: '1h' }), /^error .*five fields/],
    [budget({ schedule: '@reboot', duration: '1h' }), /^error .*is not a cron schedule/],
    [{ labels: { 'kubernetes.io/hostname': 'a' } }, /^error .*set on each node automatically/],
    [{ labels: { 'karpenter.sh/team': 'a' } }, /^error .*reserved domain/],
    [{ labels: { 'bad key': 'a' } }, /^error .*"bad key" is not a valid key/],
    [{ labels: { team: 'a"b' } }, /^error .*labels.team: .*is not a valid value/],
    [{ labels: { team: 'a' }, ...needs(oneOf('team', 'b')) }, /^error .*rules out the template's own label/],
    [needs(oneOf('karpenter.k8s.aws/instance-famly', 'm7g')), /^error .*mean "karpenter.k8s.aws\/instance-family"/],
    [needs(oneOf('karpenter.sh/capacity-type', 'dedicated')), /^error .*"dedicated"/],
    [needs(oneOf('karpenter.sh/capacity-type', 'dedicated', 'reserved')), /^warning .*"dedicated"/],
    [needs(oneOf('team')), /^error .*In needs at least one value/],
    [needs({ key: 'n', operator: 'Gt', values: ['1', '2'] }), /^error .*exactly one value/],
    [needs({ key: 'n', operator: 'Exists', values: ['1'] }), /^warning .*no effect/],
    [needs({ ...oneOf('n', 'a'), minValues: 2 }), /^error .*minValues is more than/],
  ])('reports %j', (spec, expected) => {
    expect(said(spec)).toEqual([expect.stringMatching(expected)]);
  });

  it("keeps a template from writing Dovetail's own records", () => {
    const pool = nodePool();
    pool.spec.template.metadata = { annotations: { 'dovetail/order': '{}', 'Example.com/Note': 'fine' } };
    expect(checkNodePool(pool).map(({ message }) => message)).toEqual([expect.stringContaining('"dovetail/order"')]);
  });

  it('never throws, whatever takes the place of a field', () => {
    fc.assert(
      fc.property(damaged(FULL.spec), (spec) =>
        checkNodePool({ ...FULL, spec }).every(({ message }) => message !== ''),
      ),
      { seed: 1, numRuns: 500 },
    );
  });
});
