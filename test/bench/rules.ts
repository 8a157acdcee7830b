// `npm run bench:rules [-- NAME...]`: what the packer's blast-radius rules cost, and what they buy.
import { table } from '../../cli/terminal.ts';
import { packPods } from '../../shared/packing/pack.ts';
import { PACKING_RULES } from '../../shared/packing/types.ts';
import { ruleCostsOf } from '../../shared/simulation/rule-costs.ts';
import { likeliestPrice } from '../../shared/simulation/simulate.ts';
import { nodePool, oneOf, snapshotOf } from '../builders.ts';
import { largestSpotShare, unspreadIn } from '../shared/packing/blast-radius.ts';
import { pendingPodsOf, platform, rowsOf, WORKLOADS } from './workloads.ts';

/** Every amd64 c, m and r type from generation 5, bare metal included. */
const SPOT_POOL = nodePool({
  requirements: [
    oneOf('karpenter.sh/capacity-type', 'spot', 'on-demand'),
    oneOf('kubernetes.io/arch', 'amd64'),
    oneOf('karpenter.k8s.aws/instance-category', 'c', 'm', 'r'),
    { key: 'karpenter.k8s.aws/instance-generation', operator: 'Gt', values: ['4'] },
  ],
});
const onSpot = () => [SPOT_POOL, platform().filter(({ kind }) => kind !== 'NodePool')];
const CASES = [
  ...WORKLOADS.map(({ name }) => ({ name, rows: () => rowsOf(name), objects: platform })),
  ...['boutique', 'services', 'tuned'].map((name) => ({
    name: `${name}+spot`,
    rows: () => rowsOf(name),
    objects: onSpot,
  })),
];

function timed(snapshot, options) {
  const start = process.cpuUsage();
  const packing = packPods(snapshot, options);
  const { user, system } = process.cpuUsage(start);
  return { packing, price: likeliestPrice(packing.launches), seconds: (user + system) / 1e6 };
}

const wanted = process.argv.slice(2);
const lines = [
  ['WORKLOAD', '$/H', ...PACKING_RULES.map((rule) => rule.toUpperCase()), 'IN ONE ZONE', 'SPOT SHARE', 'WARM CPU S'],
];
for (const { name, rows, objects } of CASES.filter(({ name }) => wanted.length === 0 || wanted.includes(name))) {
  const snapshot = snapshotOf([objects(), pendingPodsOf(rows())]);
  const costs = ruleCostsOf(snapshot, packPods(snapshot));
  const runs = [timed(snapshot, { without: PACKING_RULES }), timed(snapshot)];
  const change = (figureOf) => runs.map(figureOf).join(' to ');
  const percentOf = (rule) => (100 * (costs.find((each) => each.rule === rule)?.perHour ?? 0)) / runs[0].price;
  lines.push([
    name,
    change(({ price }) => price.toFixed(3)),
    ...PACKING_RULES.map((rule) => `${percentOf(rule).toFixed(1)}%`),
    change(({ packing }) => unspreadIn(packing).inOneZone.length),
    change(({ packing }) => `${Math.round(100 * largestSpotShare(packing))}%`),
    change(({ seconds }) => seconds.toFixed(1)),
  ]);
}
console.log(table(lines));
