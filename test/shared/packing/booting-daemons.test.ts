import { expect, it } from 'vitest';
import { simulate } from '../../../shared/simulation/simulate.ts';
import { daemonSet, nodePool, oneOf, pod, snapshotOf } from '../../builders.ts';
import { awayFrom, HOST, term, ZONE, zone } from '../scheduling/builders.ts';
import { refused } from './plans.ts';

it.each([ZONE, HOST])("keeps a pod away, by %s, from a DaemonSet's pod that a booting node is yet to get", (key) => {
  const snapshot = snapshotOf([nodePool({ requirements: [oneOf(ZONE, zone('a'))] }), daemonSet('agent'), pod('web')]);
  const launched = simulate(snapshot).packing.launches;
  const pods = [pod('shy', { cpu: '10m', memory: '16Mi', ...awayFrom(term(key, 'agent')) })];
  const { packing } = simulate(snapshot, { launched, pods });
  expect([packing.placements, refused(packing)]).toEqual([[], ['shy']]);
});
