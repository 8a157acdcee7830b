import { describe, expect, it } from 'vitest';
import { renderHtml } from '../../../cli/audit/html.ts';
import { renderTable } from '../../../cli/audit/table.ts';
import { explainNode } from '../../../cli/explain/node.ts';
import { audit } from '../../../shared/audit/audit.ts';
import { savingOf } from '../../../shared/disruption/savings.ts';
import { candidateOf } from '../../../shared/snapshot/candidates.ts';
import { nodePool, oneOf, ourNode, pod, snapshotOf } from '../../builders.ts';
import { inZone, replicas } from '../scheduling/builders.ts';
import { bought, going, preview, TYPE, whyKept } from './previews.ts';

const CAPACITY_TYPE = 'karpenter.sh/capacity-type';
const poolOf = (capacityType, types, annotations) =>
  nodePool({
    requirements: [oneOf(CAPACITY_TYPE, capacityType), oneOf(TYPE, ...types)],
    disruption: { consolidateAfter: '0s', budgets: [{ nodes: '100%' }] },
    annotations: { 'dovetail/spread': 'false', 'dovetail/max-unavailable': '100%', ...annotations },
  });

describe('three Spot nodes of 48 vCPUs', () => {
  const fleet = (podsEach, annotations) => [
    poolOf('spot', ['c6i.12xlarge'], annotations),
    [...'abc'].map((letter) => [
      ourNode(letter, {
        type: 'c6i.12xlarge',
        capacityType: 'spot',
        labels: inZone(letter),
        allocatable: { cpu: '48', memory: '92Gi' },
      }),
      replicas(`app-${letter}`, podsEach, { nodeName: letter, cpu: '2' }),
    ]),
  ];

  it('stay three, since two would each hold half of the pool', () => {
    const plan = preview(fleet(12));
    expect(going(plan)).toEqual([]);
    expect(whyKept(plan, 'a')).toMatch(/one Spot offering would hold too much of its pool/);
    const snapshot = snapshotOf(fleet(12));
    expect(explainNode(snapshot, snapshot.machines[0]).facts.join()).toContain("holds 33% of the pool's vCPUs");
    const { causes, unexplainedExcessPercent } = audit(snapshot);
    expect(unexplainedExcessPercent).toBe(0);
    expect(causes).toMatchObject([{ cause: 'policy', detail: expect.stringContaining('dovetail/max-spot-share') }]);
  });

  it('give way to smaller nodes one at a time, without sending pods to each other', () => {
    const [, nodes] = fleet(9);
    const pool = nodePool({ requirements: [oneOf(CAPACITY_TYPE, 'spot')] });
    const [move] = preview([pool, nodes]).disruptions;
    expect(move.replacements.flatMap(({ pods }) => pods)).toHaveLength(9);
  });

  it('shrink if they are all of one offering, as nothing is gained by keeping them', () => {
    const objects = fleet(12);
    for (const [[{ metadata }]] of objects[1]) Object.assign(metadata.labels, inZone('a'));
    expect(going(preview(objects))).toHaveLength(1);
  });

  it('shrink if the annotation allows it, or if their pods fit a small pool', () => {
    expect(going(preview(fleet(12, { 'dovetail/max-spot-share': '50%' })))).toHaveLength(1);
    expect(going(preview(fleet(4)))).toHaveLength(2);
  });
});

describe('burstable types', () => {
  const fleet = (type, types = ['t3.medium', 't3.2xlarge', 'c6i.large']) => [
    poolOf('on-demand', types),
    ourNode('a', { type }),
    replicas('web', 2, { nodeName: 'a' }),
  ];

  it('neither replace whole cores, nor are replaced by dearer ones', () => {
    for (const type of ['c6i.large', 't3.medium']) {
      expect(going(preview(fleet(type)))).toEqual([]);
      expect(audit(snapshotOf(fleet(type))).causes).toEqual([]);
    }
  });

  it('are named when they are why a node stays', () => {
    expect(whyKept(preview(fleet('c6i.large')), 'a')).toContain('burstable');
  });

  it('are replaced when that saves on both counts', () => {
    expect(bought(preview(fleet('t3.2xlarge')))).toEqual(['c6i.large']);
  });

  it('do not replace a cheaper node with whole cores that the pool cannot launch just now', () => {
    const [pool, , pods] = fleet('c6i.large', ['t3.medium']);
    const snapshot = snapshotOf([pool, ourNode('a', { type: 'c6i.large' }), pods]);
    const [candidate] = snapshot.machines.map((machine) => candidateOf(snapshot, machine));
    const offerings = [
      { instanceType: 't3.medium', zone: 'us-east-1a', capacityType: 'on-demand', pricePerHour: 0.0416 },
    ];
    expect(savingOf(snapshot, [candidate], [{ poolName: 'general', offerings, fallback: [] }])).toEqual({
      kind: 'burstable',
    });
  });

  it('have their cost named by the audit, apart from the excess', () => {
    const report = audit(snapshotOf(fleet('c6i.large')));
    expect(report.ruleCosts).toMatchObject([{ rule: 'burstable', dollarsPerMonth: 31.68 }]);
    for (const text of [renderTable(report), renderHtml(report)])
      expect(text).toContain('$31.68 a month for burstable');
  });
});

it('has the audit explain a spread that consolidation keeps, though a fresh plan would not pay for it', () => {
  const hosts = [...'ab'].map((letter, at) => [
    ourNode(letter, { type: 'c6i.large', labels: inZone(letter) }),
    pod(`web-${at}`, { nodeName: letter }),
  ]);
  const { causes } = audit(snapshotOf([poolOf('on-demand', ['c6i.large'], { 'dovetail/spread': 'true' }), hosts]));
  expect(causes).toMatchObject([
    { cause: 'policy', dollarsPerMonth: 62.05, detail: expect.stringContaining('dovetail/spread') },
  ]);
});
