// Each rule is switched off inside the packer, where the checks cannot see it, and its check must then speak.
import { afterEach, expect, it, vi } from 'vitest';
import { observe } from '../../../sandbox/simulate.ts';
import { deployment, nodeClass, nodePool, oneOf } from '../../builders.ts';

const packer = vi.hoisted(() => ({ without: [] }));

vi.mock('../../../shared/packing/pack.ts', async (original) => {
  const real = await original();
  return { packPods: (snapshot, options) => real.packPods(snapshot, { ...options, without: packer.without }) };
});

afterEach(() => {
  packer.without = [];
});

const pool = (...capacityTypes) => nodePool({ requirements: [oneOf('karpenter.sh/capacity-type', ...capacityTypes)] });

async function violationsOf(instanceTypes, objects, seed) {
  const { world } = await observe({
    seed,
    instanceTypes,
    bootSeconds: [20, 25],
    async run(world) {
      await world.apply(nodeClass(), objects);
      await world.wait('4m');
    },
  });
  expect(world.pods().length).toBe(world.readyPods().length);
  return world.parts
    .violations()
    .map(({ promise, message }) => `${promise}: ${message}`)
    .join('\n');
}

it.each([
  {
    rule: 'special-hardware',
    types: /^c6i\.(32xlarge|metal)$/,
    objects: [pool('on-demand'), deployment('web', 1)],
    found: /^9: Claim \S+ may launch a c6i.metal, which none of its pods needs$/,
  },
  {
    rule: 'special-hardware',
    types: /^(g4dn\.xlarge|m6i\.4xlarge)$/,
    objects: [pool('on-demand'), deployment('web', 1)],
    found: /^9: Claim \S+ may launch a g4dn.xlarge/,
  },
  {
    rule: 'spot-share',
    types: /^[cm]6i\.4xlarge$/,
    objects: [pool('spot', 'on-demand'), deployment('web', 6, { cpu: '15' })],
    found: /^9: Claim \S+ may give Spot \S+ in \S+ over 43 of the pool's 96 vCPUs/,
  },
  {
    rule: 'spot-share',
    types: /^c6i\.(large|24xlarge)$/,
    objects: [pool('spot'), deployment('web', 70, { cpu: '1', annotations: { 'dovetail/spread': 'false' } })],
    found: /^9: Claim \S+ may give Spot c6i.24xlarge/,
  },
  {
    rule: 'spread',
    types: /^c6i\.large$/,
    objects: [pool('spot'), deployment('web', 2, { cpu: '100m' })],
    found: /^9: All 2 replicas of Deployment default\/web were launched onto node/,
  },
  {
    rule: 'spread',
    types: /^c6i\.large$/,
    objects: [pool('on-demand'), deployment('web', 2, { cpu: '1500m' })],
    found: /^9: All 2 replicas of Deployment default\/web were launched into zone/,
  },
])('promise 9 holds with $rule, and is broken without it, among $types', async ({ rule, types, objects, found }) => {
  // EC2 chooses among equal offerings by chance, so it may take a few seeds to choose badly.
  packer.without = [rule];
  let seed = 0;
  let violations = '';
  while (!violations && seed < 10) violations = await violationsOf(types, objects, ++seed);
  expect(violations).toMatch(found);
  packer.without = [];
  expect(await violationsOf(types, objects, seed)).toBe('');
});
