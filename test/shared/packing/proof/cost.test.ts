import fc from 'fast-check';
import { expect, it } from 'vitest';
import { packPods } from '../../../../shared/packing/pack.ts';
import { oneOf } from '../../../builders.ts';
import { HOST, ZONE } from '../../scheduling/builders.ts';
import { cheapestFleet, priceOf } from './brute-force.ts';
import { snapshotFrom } from './clusters.ts';
import { runsOf } from './sketches.ts';

const MOST_PODS = 6;
const ROUNDING = 1e-9;
const POOL = {
  capacityTypes: ['on-demand'],
  types: oneOf('karpenter.k8s.aws/instance-family', 'c6a', 'm6a', 'r6a', 'm5'),
};
/** They make each zone a domain, and have no room. */
const NODES = [...'abc'].map((letter) => ({ letter, cpu: '0', volumeLimit: 25 }));

const spreadOver = (topologyKey) => ({ spreads: [{ topologyKey, target: 'self', maxSkew: 1 }] });
const apart = (topologyKey, target = 'self') => ({ awayFrom: [{ topologyKey, target }] });

function tinySketch(rules) {
  const workload = fc.record({
    replicas: fc.integer({ min: 1, max: 3 }),
    cpu: fc.constantFrom('250m', '500m', '900m', '1500m', '2500m', '5'),
    memory: fc.constantFrom('256Mi', '1Gi', '3Gi', '6Gi', '12Gi'),
    rule: fc.constantFrom(...rules),
  });
  return fc.record({
    workloads: fc
      .array(workload, { minLength: 2, maxLength: 4 })
      .filter((all) => all.reduce((pods, { replicas }) => pods + replicas, 0) <= MOST_PODS)
      .map((all) => all.map(({ rule, ...rest }) => ({ ...rest, ...rule }))),
    daemons: fc.constantFrom([], [{ cpu: '200m' }]),
  });
}

function ratioOf(sketch) {
  const snapshot = snapshotFrom({ ...sketch, pools: [POOL], nodes: NODES });
  const { launches, unschedulable } = packPods(snapshot, { without: ['spread'] });
  expect(unschedulable).toEqual([]);
  return priceOf(launches.map(({ offerings }) => offerings[0])) / cheapestFleet(snapshot);
}

// Between near-equal fleets the planner takes smaller nodes, which may cost 1% more. Zones are settled before nodes
// are chosen, so with rules on zones a single plan can be well above the best.
it.for([
  { name: 'no rules', rules: [{}], mean: 1.002, worst: 1.01 },
  { name: 'rules on hosts', rules: [{}, spreadOver(HOST), apart(HOST), apart(HOST, 0)], mean: 1.002, worst: 1.01 },
  { name: 'rules on zones', rules: [{}, spreadOver(ZONE), apart(ZONE), apart(HOST)], mean: 1.05, worst: 1.5 },
])('costs about as little as brute force with $name', async ({ rules, mean, worst }, { annotate }) => {
  const ratios = fc
    .sample(tinySketch(rules), runsOf(15))
    .map(ratioOf)
    .sort((a, b) => a - b);
  const average = ratios.reduce((total, ratio) => total + ratio, 0) / ratios.length;
  const at = (share) => ratios[Math.ceil(share * ratios.length) - 1].toFixed(3);
  const optimal = ratios.filter((ratio) => ratio < 1 + ROUNDING).length;
  await annotate(
    `${optimal} of ${ratios.length} optimal; mean ${average.toFixed(4)}, p90 ${at(0.9)}, p99 ${at(0.99)}, worst ${at(1)}`,
  );
  expect(ratios[0]).toBeGreaterThan(1 - ROUNDING);
  expect(average).toBeLessThan(mean);
  expect(ratios.at(-1)).toBeLessThan(worst);
});
