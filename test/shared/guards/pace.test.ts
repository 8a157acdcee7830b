import { describe, expect, it } from 'vitest';
import { forgetMoved, noteMoved } from '../../../shared/guards/moved-workloads.ts';
import { paceCheck } from '../../../shared/guards/pace.ts';
import { alarmFiguresOf } from '../../../shared/lifecycle/alarms.ts';
import { EMPTY_LEDGER } from '../../../shared/model/ledger.ts';
import { candidatesOf } from '../../../shared/snapshot/candidates.ts';
import { deployment, minutesAgo, NOW, pod, snapshotOf } from '../../builders.ts';
import { going, host, pdb, pool, preview, whyKept } from '../disruption/previews.ts';

const web = (from, count, options = {}) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`web-${from + at}`, { cpu: '10m', ...options }]));

function draining(name, pods, minutes = 1) {
  const objects = host(name, 'large', pods);
  objects[1].metadata.deletionTimestamp = minutesAgo(minutes);
  return objects;
}

function unready(name, minutes, nodeName = 'other') {
  const made = pod(name, { nodeName, cpu: '10m' });
  made.metadata.creationTimestamp = minutesAgo(minutes);
  made.status.conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: minutesAgo(minutes) }];
  return made;
}

/** The nodes of the pods that drains may evict now. */
function evictable(objects, { wanted, ...input } = {}) {
  const snapshot = snapshotOf(objects, input);
  const check = paceCheck(snapshot, { wanted: wanted && new Map([['ReplicaSet default/web', wanted]]) });
  return snapshot.demand.filter((each) => !check(each)).map(({ spec }) => spec.nodeName);
}

describe('a drain without a PDB', () => {
  it.each([
    [1, 1],
    [2, 1],
    [7, 1],
    [8, 2],
    [40, 10],
  ])('of %d replicas takes %d at a time', (replicas, most) => {
    expect(evictable([pool(), draining('a', web(0, replicas))])).toHaveLength(most);
  });

  it('shares that with other drains, the earliest first', () => {
    const objects = [pool(), draining('a', web(0, 10)), draining('b', web(10, 2), 2)];
    expect(evictable(objects).sort()).toEqual(['a', 'b', 'b']);
  });

  it('counts replicas that are starting, but not those that never became Ready', () => {
    const withUnready = (minutes) =>
      evictable([pool(), draining('a', web(0, 8)), [8, 9].map((at) => unready(`web-${at}`, minutes))]);
    expect([withUnready(1).length, withUnready(11).length]).toEqual([0, 2]);
  });

  it('goes on counting replacement pods however long they fail, and pods that are yet to be created', () => {
    const before = snapshotOf([pool(), host('a', 'large', web(0, 8))]);
    const move = { reason: 'Underutilized', startedAtMs: NOW - 30 * 60_000 };
    const ledger = noteMoved(EMPTY_LEDGER, before, move, candidatesOf(before, ['a']));
    const left = [pool(), draining('a', web(0, 6))];
    expect(evictable([left, unready('web-8', 25), unready('web-9', 25)], { ledger })).toEqual([]);
    expect(evictable(left, { ledger, wanted: 8 })).toEqual([]);
    expect(evictable(left, { ledger, wanted: 6 })).toEqual(['a']);
  });

  it('is not blocked for ever by pods that a scale-up has left pending since it began', () => {
    const before = snapshotOf([pool(), host('a', 'large', web(0, 8))]);
    const ledger = noteMoved(
      EMPTY_LEDGER,
      before,
      { reason: 'Drifted', startedAtMs: NOW - 30 * 60_000 },
      candidatesOf(before, ['a']),
    );
    const pending = [8, 9, 10].map((at) => unready(`web-${at}`, 25, ''));
    expect(evictable([pool(), draining('a', web(0, 8)), pending], { ledger, wanted: 11 })).toEqual(['a', 'a']);
  });

  it.each([
    ['a pool', { annotations: { 'dovetail/max-unavailable': '50%' } }, {}, 4],
    [
      'a pod, over its pool',
      { annotations: { 'dovetail/max-unavailable': '50%' } },
      { 'dovetail/max-unavailable': '3' },
      3,
    ],
    ['nothing that takes the last replica', {}, { 'dovetail/max-unavailable': '100%' }, 7],
    ['no value that cannot be read', {}, { 'dovetail/max-unavailable': 'all' }, 2],
  ])('is loosened by %s', (_, ofPool, annotations, most) => {
    expect(evictable([pool(ofPool), draining('a', web(0, 8, { annotations }))])).toHaveLength(most);
  });

  it('leaves the pace to a PDB where there is one', () => {
    expect(evictable([pool(), draining('a', web(0, 8)), pdb('web', 6)])).toHaveLength(7);
  });
});

it('starts no move that could only queue behind another', () => {
  const fleet = [0, 1, 2].map((at) => host(`n${at}`, 'large', web(at, 1, { cpu: '1500m' })));
  const plan = preview([pool({ sizes: ['xlarge'] }), fleet]);
  expect([going(plan), whyKept(plan, 'n2')]).toEqual([['n0'], expect.stringContaining('at most 1 of the 3 replicas')]);
});

it('remembers a workload for as long as a drain has its pods', () => {
  const before = snapshotOf([pool(), host('a', 'large', web(0, 8))]);
  const ledger = noteMoved(
    EMPTY_LEDGER,
    before,
    { reason: 'Drifted', startedAtMs: NOW - 3_600_000 },
    candidatesOf(before, ['a']),
  );
  const remembered = (objects) =>
    Object.keys(forgetMoved(ledger, snapshotOf([pool(), objects], { ledger })).moved).length;
  expect([remembered(draining('a', web(0, 6))), remembered(host('b', 'large', web(0, 8)))]).toEqual([1, 0]);
});

it('consolidates nothing in a pool whose rollout has halted', () => {
  const rolling = pool({ sizes: ['xlarge', '2xlarge'] });
  const before = snapshotOf([rolling, host('a', 'large', web(0, 2))]);
  const ledger = noteMoved(
    EMPTY_LEDGER,
    before,
    { reason: 'Drifted', startedAtMs: NOW - 20 * 60_000 },
    candidatesOf(before, ['a']),
  );
  const objects = [rolling, host('a', 'large', web(0, 1)), host('b', '2xlarge', { api: {} }), unready('web-1', 15)];
  expect([going(preview(objects)), going(preview(objects, { ledger }))]).toEqual([['b'], []]);
});

it('starts no consolidation that terminationGracePeriod would cut short', () => {
  const planWith = (gracePeriod) => {
    const objects = host('a', '2xlarge', web(0, 7));
    objects[1].spec.terminationGracePeriod = gracePeriod;
    for (const { status } of objects.slice(2)) status.conditions[0].lastTransitionTime = minutesAgo(597);
    return preview([pool(), objects]);
  };
  expect([whyKept(planWith('10m'), 'a'), going(planWith('30m'))]).toEqual([
    expect.stringContaining('would outlast'),
    ['a'],
  ]);
});

it('evicts no pod that its StatefulSet would not create again, and raises the alarm', () => {
  const stuck = unready('web-0', 60);
  stuck.metadata.ownerReferences[0].kind = 'StatefulSet';
  const fleet = host('a', 'large', web(1, 3, { owner: 'StatefulSet' }));
  fleet[1].status.conditions.push({ type: 'Drifted', status: 'True', lastTransitionTime: minutesAgo(31) });
  const objects = [pool({ sizes: ['xlarge'] }), fleet, stuck];
  expect(alarmFiguresOf(snapshotOf(objects)).halts).toEqual([
    expect.stringContaining('not be created again while default/web-0'),
  ]);
  const parallel = { ...deployment('web', 4, { cpu: '10m' }), kind: 'StatefulSet' };
  parallel.spec.podManagementPolicy = 'Parallel';
  expect([going(preview(objects)), going(preview([objects, parallel]))]).toEqual([[], ['a']]);
});

it('finds room for pods of higher priority than one that an annotation and a PDB both keep', () => {
  const kept = { db: { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } } };
  const { demand } = snapshotOf([pool(), draining('a', { ...kept, ...web(0, 1, { priority: 10 }) }), pdb('db', 0)]);
  expect(demand.map(({ metadata }) => metadata.name)).toEqual(['web-0']);
});
