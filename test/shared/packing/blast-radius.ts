// What one failure could take from a plan, if EC2 picks the worst of the offerings that each launch lists.
import { builtInCatalog } from '../../../shared/catalog/built-in.ts';

const TYPES = new Map(builtInCatalog().instanceTypes.map((type) => [type.name, type]));

export const listedBy = ({ offerings, fallback }) => [...offerings, ...fallback];
export const vcpusOf = ({ instanceType }) => TYPES.get(instanceType).vcpus;
export const isSpecial = ({ instanceType }) =>
  /metal/.test(instanceType) || Boolean(TYPES.get(instanceType).gpu ?? TYPES.get(instanceType).accelerator);

/** The apps with several replicas that are all on one node, and those that may all end up in one zone. */
export function unspreadIn({ launches }) {
  const byApp = new Map();
  for (const launch of launches) {
    const zones = new Set(listedBy(launch).map(({ zone }) => zone));
    for (const { metadata } of launch.pods) {
      if (!byApp.has(metadata.labels.app)) byApp.set(metadata.labels.app, []);
      byApp.get(metadata.labels.app).push(zones);
    }
  }
  const apps = (test) => [...byApp].filter(([, all]) => all.length > 1 && test(all)).map(([app]) => app);
  return {
    onOneNode: apps((all) => all.every((zones) => zones === all[0])),
    inOneZone: apps((all) => [...all[0]].some((zone) => all.every((zones) => zones.has(zone)))),
  };
}

/** The largest share of the vCPUs that one Spot offering can get. `running` are the offerings of existing nodes. */
export function largestSpotShare({ launches }, running = []) {
  const lists = [...running.map((offering) => [offering]), ...launches.map(({ offerings }) => offerings)];
  const least = lists.map((list) => Math.min(...list.map(vcpusOf)));
  const smallestPool = least.reduce((sum, vcpus) => sum + vcpus, 0);
  const byOffering = new Map();
  for (const [at, list] of lists.entries())
    for (const offering of list.filter(({ capacityType }) => capacityType === 'spot')) {
      const key = `${offering.instanceType} ${offering.zone}`;
      const { held, pool } = byOffering.get(key) ?? { held: 0, pool: smallestPool };
      byOffering.set(key, { held: held + vcpusOf(offering), pool: pool - least[at] + vcpusOf(offering) });
    }
  return Math.max(0, ...[...byOffering.values()].map(({ held, pool }) => held / pool));
}
