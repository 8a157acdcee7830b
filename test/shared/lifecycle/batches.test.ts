import { describe, expect, it } from 'vitest';
import { bindingBatchesOf } from '../../../shared/lifecycle/binding/batches.ts';
import { bindingScope } from '../../../shared/scheduling/binding.ts';
import { pod, snapshotOf } from '../../builders.ts';
import { near, replicas, spread, spreadOver, term, ZONE } from '../scheduling/builders.ts';

function waves(...pods) {
  const snapshot = snapshotOf(pods);
  const bindings = pods
    .flat()
    .map((each) => ({ pod: each, node: 'a', isOrdered: bindingScope(each, snapshot) === 'cluster' }));
  return bindingBatchesOf(bindings, snapshot);
}
const names = (list) => list.map((wave) => wave.map(({ binding }) => binding.pod.metadata.name));

describe('waves of bindings', () => {
  it('bind unrelated spreads side by side, and other pods at once', () => {
    const list = waves(
      replicas('web', 2, spread(ZONE, 'web')),
      replicas('job', 2),
      replicas('api', 2, spread(ZONE, 'api')),
    );
    expect(names(list)).toEqual([
      ['web-0', 'job-0', 'job-1', 'api-0'],
      ['web-1', 'api-1'],
    ]);
    expect(new Set(list[0].map(({ sequence }) => sequence)).size).toBe(4);
  });

  it('keep a pod between those that it counts, as planned', () => {
    const [first, second, third] = replicas('web', 3);
    expect(names(waves(first, second, pod('cache', near(term(ZONE, 'web'))), third))).toEqual([
      ['web-0', 'web-1'],
      ['cache'],
      ['web-2'],
    ]);
  });

  it('join two spreads that a later pod counts both of', () => {
    const both = pod('proxy', { topologySpreadConstraints: [spreadOver(ZONE, 'web'), spreadOver(ZONE, 'api')] });
    const list = waves(replicas('web', 1, spread(ZONE, 'web')), replicas('api', 1, spread(ZONE, 'api')), both);
    expect(names(list)).toEqual([['web-0'], ['api-0'], ['proxy']]);
    expect(new Set(list.flat().map(({ sequence }) => sequence)).size).toBe(1);
  });
});
