import { describe, expect, it } from 'vitest';
import { nodesAwaitingJobs } from '../../../shared/disruption/awaiting-jobs.ts';
import { simulate } from '../../../shared/simulation/simulate.ts';
import { minutesAgo, node, pod, snapshotOf } from '../../builders.ts';
import { going, host, pool, preview, whyKept } from './previews.ts';

const SAFE = { annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' } };

function build(nodeName, { minutes = 5, ...options } = {}) {
  const made = pod(`build-on-${nodeName}`, { nodeName, owner: 'Job', restartPolicy: 'Never', ...options });
  made.metadata.creationTimestamp = minutesAgo(minutes);
  return made;
}

describe('consolidation', () => {
  const planWith = (job, itsPool = pool()) => preview([itsPool, host('a', 'large'), job, node('roomy')]);

  it.each([{}, { owner: 'Workflow' }, { owner: 'EphemeralRunner', restartPolicy: 'OnFailure' }])(
    'waits for %j',
    (options) => {
      expect(whyKept(planWith(build('a', options)), 'a')).toContain('runs to completion');
    },
  );

  it('does not wait when the pod or its pool says so, or for a pod that never started', () => {
    const neverStarted = { ...build('a', { minutes: 11 }), status: { phase: 'Pending' } };
    const impatient = pool({ annotations: { 'dovetail/wait-for-completion': 'false' } });
    expect([planWith(build('a', SAFE)), planWith(build('a'), impatient), planWith(neverStarted)].map(going)).toEqual([
      ['a'],
      ['a'],
      ['a'],
    ]);
  });

  it('keeps an empty node for a pod that is nominated to it', () => {
    const waiting = pod('db-0');
    waiting.status.nominatedNodeName = 'a';
    expect(whyKept(planWith(waiting), 'a')).toContain('default/db-0 is about to need its room');
  });
});

describe('a node that only its Jobs keep', () => {
  function taints(...objects) {
    const { snapshot, packing } = simulate(snapshotOf(objects));
    return Object.fromEntries(nodesAwaitingJobs(snapshot, packing));
  }

  it('takes no new pods if it is oversized, and is only avoided once its Jobs are long', () => {
    expect(taints(pool(), host('a', '4xlarge'), build('a'))).toEqual({ a: 'NoSchedule' });
    expect(taints(pool(), host('a', '4xlarge'), build('a', { minutes: 90 }))).toEqual({ a: 'PreferNoSchedule' });
  });

  it('stays open if its Jobs fill it, even those without a controller, or if it would stay anyway', () => {
    const protectedPod = { api: { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } } };
    expect(taints(pool(), host('a', '4xlarge'), build('a', { cpu: '12', owner: null }))).toEqual({});
    expect(taints(pool(), host('a', '4xlarge', protectedPod), build('a'))).toEqual({});
    expect(
      taints(pool({ disruption: { consolidationPolicy: 'WhenEmpty' } }), host('a', '4xlarge'), build('a')),
    ).toEqual({});
  });

  it('is only avoided while a pending pod can get no other room', () => {
    const closed = host(
      'a',
      '4xlarge',
      {},
      { labels: { disk: 'fast' }, taints: [{ key: 'dovetail/awaiting-jobs', effect: 'NoSchedule' }] },
    );
    expect(taints(pool(), closed, build('a'), pod('late', { nodeSelector: { disk: 'fast' } }))).toEqual({
      a: 'PreferNoSchedule',
    });
  });

  it('does not wait behind a node with a long Job', () => {
    const drifted = pool({ sizes: ['xlarge'], disruption: { budgets: [{ nodes: '1' }] } });
    expect(taints(drifted, host('a', 'large'), build('a', { minutes: 90 }), host('b', 'large'), build('b'))).toEqual({
      a: 'NoSchedule',
      b: 'NoSchedule',
    });
  });

  it('takes no new pods once it has drifted, as many nodes at a time as the budget allows', () => {
    const fleet = [...'abc'].map((name) => [host(name, 'large'), build(name, { cpu: '1500m', minutes: 90 })]);
    expect(
      Object.values(taints(pool({ sizes: ['xlarge'], disruption: { budgets: [{ nodes: '2' }] } }), fleet)),
    ).toEqual(['NoSchedule', 'NoSchedule']);
  });
});
