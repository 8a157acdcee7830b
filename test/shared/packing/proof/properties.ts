// What must hold of the plan for any cluster. Each gives the faults that it finds.

import { seededRandom } from '../../../../sandbox/random.ts';
import { idOf } from '../../../../sandbox/scheduler/matching.ts';
import { packPods } from '../../../../shared/packing/pack.ts';
import { newClaim, plannedClaimOf } from '../../../../shared/simulation/new-claim.ts';
import { simulate } from '../../../../shared/simulation/simulate.ts';
import { cache } from '../../../builders.ts';
import { faultsOf, validityFaults } from './checker.ts';
import { snapshotFrom } from './clusters.ts';
import { World } from './world.ts';

export function examine(sketch) {
  const snapshot = snapshotFrom(sketch);
  const plan = packPods(snapshot);
  return {
    plan,
    faults: [...faultsOf(snapshot, plan), ...shuffleFaults(sketch, plan), ...repeatFaults(snapshot, plan)],
  };
}

/** The last workload arrives while the nodes for the others boot, when EC2 has not yet chosen their offerings. */
export function examineInTwoWaves(sketch) {
  const isLate = ({ metadata, spec }) => metadata.labels?.app === `w${sketch.workloads.length - 1}` && !spec.nodeName;
  const first = packPods(snapshotFrom(sketch, (objects) => objects.filter((object) => !isLate(object))));
  const snapshot = snapshotFrom(sketch);
  const second = planAgain(snapshot, first);
  const podsOn = (name) => second.placements.filter(({ machine }) => machine === name).map(({ pod }) => pod);
  const plan = {
    ...second,
    firstWave: first.launches.length,
    launches: [...first.launches.map((launch, at) => ({ ...launch, pods: podsOn(`new-${at}`) })), ...second.launches],
    placements: second.placements.filter(({ machine }) => !machine.startsWith('new-')),
  };
  return { plan, faults: validityFaults(snapshot, plan) };
}

function shuffleFaults(sketch, plan) {
  const random = seededRandom(1);
  const shuffle = (objects) =>
    objects
      .map((object) => ({ object, rank: random() }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ object }) => object);
  const again = packPods(snapshotFrom(sketch, shuffle));
  return JSON.stringify(again) === JSON.stringify(plan) ? [] : ['shuffle: the plan depends on the order of objects'];
}

export function planAgain(snapshot, { launches }) {
  const poolOf = ({ poolName }) => snapshot.pools.find(({ name }) => name === poolName);
  const claims = launches.map((launch, index) =>
    newClaim(`new-${index}`, poolOf(launch), plannedClaimOf(launch, cache)),
  );
  return simulate(snapshot, { claims }).packing;
}

function repeatFaults(snapshot, plan) {
  const gone = boundAtOnce(snapshot, plan);
  const bought = planAgain(snapshot, plan)
    .launches.flatMap(({ pods }) => pods)
    .filter((pod) => !gone.has(pod))
    .map(idOf);
  const refused = plan.unschedulable.map(({ pod }) => idOf(pod));
  const kind = bought.every((id) => refused.includes(id)) ? 'late' : 'twice';
  return bought.length > 0 ? [`${kind}: planning again buys for ${bought}`] : [];
}

/** The scheduler binds a pod that fits now long before any node boots, so no later plan sees it pending. */
function boundAtOnce(snapshot, { placements }) {
  const world = new World(snapshot);
  const bound = new Set();
  for (let pass = 0; pass < placements.length; pass++)
    for (const { pod, machine } of placements) {
      if (bound.has(pod) || pod.spec.nodeName || world.whyNot(pod, machine)) continue;
      world.state.place(pod, machine);
      bound.add(pod);
    }
  return bound;
}
