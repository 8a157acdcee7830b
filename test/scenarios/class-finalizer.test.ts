import { expect, it } from 'vitest';
import { CRDS, NODE_CLASSES, NODE_POOLS } from '../../functions/adapters/kube/kinds.ts';
import { uninstallFromCluster } from '../../functions/install/uninstall.ts';
import { simulate } from '../../sandbox/simulate.ts';
import { DEFAULT_POLICY } from '../../shared/model/policy.ts';
import { nodeClass } from '../builders.ts';
import { startKarpenter } from '../cli/switch/rig.ts';
import { eventsOf, idsOf, startFleet } from './fleet.ts';

const FINALIZERS = ['karpenter.k8s.aws/termination'];
const classesOf = (world) => world.objects(NODE_CLASSES).map(({ metadata }) => metadata.name);
const inWorld = (run, policy) => simulate({ instanceTypes: /^m6i\.large$/, bootSeconds: [5, 10], policy, run });

function withDeletedClass(run) {
  return inWorld(async (world) => {
    await startFleet(world, { replicas: 1, also: [nodeClass({}, 'other')] });
    await world.delete(nodeClass());
    await world.wait('2m');
    await run(world, idsOf(world));
  });
}

it('keeps a class in use, says for what, and lets it go once its pool has moved to another', () =>
  withDeletedClass(async (world, [old]) => {
    expect([classesOf(world), world.evictions]).toEqual([['default', 'other'], []]);
    expect(eventsOf(world, 'WaitingOnNodeClaimTermination')).toEqual([
      expect.stringContaining(world.claims()[0].metadata.name),
    ]);
    await world.patch(NODE_POOLS, 'general', { spec: { template: { spec: { nodeClassRef: { name: 'other' } } } } });
    await world.until(() => classesOf(world).join() === 'other');
    expect([idsOf(world).includes(old), world.readyPods('web').length]).toEqual([false, 1]);
  }));

it('lets a class that no claim uses go at once', () =>
  withDeletedClass(async (world) => {
    expect(world.objects(NODE_CLASSES)[1].metadata.finalizers).toEqual(FINALIZERS);
    await world.delete(nodeClass({}, 'other'));
    await world.until(() => classesOf(world).join() === 'default', '20s');
  }));

it('does not hold up the deletion of its CRD, which could not be installed again meanwhile', () =>
  withDeletedClass(async (world, instances) => {
    const ref = { name: 'ec2nodeclasses.karpenter.k8s.aws' };
    await world.kube.delete(CRDS, await world.kube.get(CRDS, ref));
    await world.until(() => !world.objects(CRDS).some(({ metadata }) => metadata.name === ref.name), '2m');
    expect(idsOf(world)).toEqual(instances);
    // The functions fail, as they should, until the CRD is back.
    for (const { message } of world.journal.errors.splice(0)) expect(message).toMatch(/ec2nodeclasses/);
  }));

it.each([
  ['lifts every finalizer', () => {}, [undefined]],
  ['leaves them to a running Karpenter', startKarpenter, [FINALIZERS, FINALIZERS]],
])('%s when the stack is destroyed', (_, before, expected) =>
  withDeletedClass(async (world) => {
    await before(world);
    await uninstallFromCluster(world.kube, { ...world.parts.runtime, settings: { policy: DEFAULT_POLICY } });
    expect(world.objects(NODE_CLASSES).map(({ metadata }) => metadata.finalizers)).toEqual(expected);
  }),
);

it.each([
  ['releases a class when nobody else would', () => {}, ['default']],
  ['leaves a class to Karpenter', startKarpenter, ['default', 'held']],
])('as an observer, adds no finalizer and %s', (_, before, left) =>
  inWorld(
    async (world) => {
      await before(world);
      const held = { ...nodeClass(), metadata: { name: 'held', finalizers: FINALIZERS } };
      await world.apply(nodeClass(), held);
      await world.delete(held);
      await world.wait('2m');
      expect([classesOf(world), world.objects(NODE_CLASSES)[0].metadata.finalizers]).toEqual([left, undefined]);
    },
    { mode: 'observe' },
  ),
);
