import { expect, it } from 'vitest';
import { EMPTY_LEDGER } from '../../../shared/model/ledger.ts';
import { formatQuantity, parseQuantity } from '../../../shared/model/resources.ts';
import { packPods } from '../../../shared/packing/pack.ts';
import { newClaim, plannedClaimOf } from '../../../shared/simulation/new-claim.ts';
import { cache, minutesAgo, node, nodePool, ourNode, pod, snapshotOf } from '../../builders.ts';

const deleting = (object) => ({ ...object, metadata: { ...object.metadata, deletionTimestamp: minutesAgo(0) } });

it.each([
  ['cpu', '0.07', 70],
  ['cpu', 2, 2000],
  ['cpu', '100u', 1],
  ['memory', '1.5Gi', 1.5 * 2 ** 30],
  ['memory', '129e6', 129_000_000],
  ['memory', '1E', 1e18],
  ['memory', '1500m', 2],
])('reads %s %s', (resource, text, amount) => {
  expect(parseQuantity(resource, text)).toBe(amount);
  expect(parseQuantity(resource, formatQuantity(resource, amount))).toBe(amount);
});

it.each(['', '.', '1 Gi', '1gb', 'Gi'])('refuses the quantity %j', (text) => {
  expect(() => parseQuantity('memory', text)).toThrow('is not a quantity');
});

it('counts a claim that is committed to, whether or not it exists yet, and so buys nothing twice', () => {
  const objects = [nodePool(), pod('web', { cpu: '3' })];
  const first = snapshotOf(objects);
  const [launch] = packPods(first).launches;
  const claim = newClaim('new', first.pools[0], plannedClaimOf(launch, cache));
  const ledger = { ...EMPTY_LEDGER, intents: [claim] };
  for (const next of [
    snapshotOf(objects, { ledger }),
    snapshotOf([objects, claim], { ledger }),
    snapshotOf([objects, claim]),
  ]) {
    expect(packPods(next)).toMatchObject({ launches: [], placements: [{ machine: 'new' }] });
    expect(next.pools[0].usage).toEqual(launch.limitUsage);
  }
});

it('takes a pod on a leaving node as demand only until its replacement exists', () => {
  const [object, claim] = ourNode('a');
  const pods = [
    pod('running', { nodeName: 'a' }),
    deleting(pod('replaced', { nodeName: 'a' })),
    deleting(pod('stateful', { nodeName: 'a', owner: 'StatefulSet' })),
    pod('agent', { nodeName: 'a', owner: 'DaemonSet' }),
    pod('bare', { nodeName: 'a', owner: null }),
  ];
  const snapshot = snapshotOf([nodePool(), object, deleting(claim), pods]);
  expect(snapshot.demand.map(({ metadata }) => metadata.name)).toEqual(['running', 'stateful']);
  expect(snapshot.machines[0].pods).toHaveLength(5);
});

it('does not join a claim to a later node that took its name', () => {
  const [, claim] = ourNode('a');
  const { machines } = snapshotOf([claim, node('a', { providerID: 'aws:///us-east-1a/i-later' })]);
  expect(machines.map((machine) => [machine.ours, machine.node !== undefined])).toEqual([
    [true, false],
    [false, true],
  ]);
});

it('does not take the taint of a cordon that was just removed for a lack of room', () => {
  const lagging = node('a', { taints: [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }] });
  expect(packPods(snapshotOf([nodePool(), lagging, pod('web')])).launches).toEqual([]);
});

it("leaves Auto Mode's pools alone", () => {
  const auto = nodePool({
    template: { nodeClassRef: { group: 'eks.amazonaws.com', kind: 'NodeClass', name: 'default' } },
  });
  expect(snapshotOf([auto]).pools).toEqual([]);
});
