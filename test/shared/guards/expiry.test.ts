import { expect, it } from 'vitest';
import { isNearExpiry } from '../../../shared/guards/expiry.ts';
import { alarmFiguresOf } from '../../../shared/lifecycle/alarms.ts';
import { candidateOf } from '../../../shared/snapshot/candidates.ts';
import { NOW, snapshotOf } from '../../builders.ts';
import { bought, going, host, pool, preview, whyKept } from '../disruption/previews.ts';

/** Every node is ten hours old, on a Wednesday at noon. */
const fleet = (count, options = {}) =>
  Array.from({ length: count }, (_, at) => host(`n${at}`, 'large', { [`app${at}`]: { cpu: '1500m', ...options } }));
const expiring = (expireAfter, budgets = [{ nodes: '2' }], template = {}) =>
  pool({ sizes: ['large'], template: { expireAfter, ...template }, disruption: { budgets } });

function dueAfter(hours, objects) {
  const snapshot = snapshotOf(objects, { nowMs: NOW + hours * 3_600_000 });
  return snapshot.machines.filter((machine) => isNearExpiry(snapshot, candidateOf(snapshot, machine))).length;
}

it('begins with as many nodes each half hour as the budget allows, so that the last is in time', () => {
  const objects = [expiring('20h'), fleet(6)];
  expect([8.4, 8.6, 9.1, 9.6].map((hours) => dueAfter(hours, objects))).toEqual([0, 2, 4, 6]);
});

it('finishes before a freeze in which the nodes would expire', () => {
  const objects = [
    expiring('20h', [{ nodes: '2' }, { nodes: '0', schedule: '0 17 * * *', duration: '12h' }]),
    fleet(4),
  ];
  expect([3.9, 4.1, 4.6].map((hours) => dueAfter(hours, objects))).toEqual([0, 2, 4]);
});

it('takes no more than half of a node’s life, and none where the budget never allows it', () => {
  expect([
    dueAfter(0, [expiring('21h', [{ nodes: '1' }]), fleet(40)]),
    dueAfter(9.9, [expiring('20h', [{ nodes: '0' }]), fleet(2)]),
  ]).toEqual([0, 0]);
});

it('overrides no pod before the node has expired', () => {
  const kept = fleet(1, { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } });
  kept[0][1].spec.terminationGracePeriod = '1m';
  expect([going(preview([expiring('10h10m'), kept])), going(preview([expiring('10h'), kept]))]).toEqual([[], ['n0']]);
});

it.each([
  ['a bare pod', { owner: null }, 'has no controller'],
  ['a Job', { owner: 'Job' }, 'runs to completion'],
  ['do-not-disrupt', { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }, 'do-not-disrupt'],
])('keeps an overdue node for %s, with an alarm, unless its drain has a deadline', (_, options, why) => {
  const objects = [expiring('9h'), fleet(1, options)];
  expect(whyKept(preview(objects), 'n0')).toContain(why);
  expect(alarmFiguresOf(snapshotOf(objects)).halts).toEqual([
    expect.stringMatching(`n0 is kept past its expireAfter.*${why}`),
  ]);

  const bounded = fleet(1, options);
  bounded[0][1].spec.terminationGracePeriod = '24h';
  const plan = preview([expiring('9h'), bounded]);
  expect([going(plan), bought(plan)]).toEqual([['n0'], []]);
});
