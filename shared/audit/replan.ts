// Plans for the pods that run now, on a copy of the cluster that has lost some or all of its nodes.

import { describeRefusals } from '../messages/refusals.ts';
import { groupBy, sumOf } from '../model/collections.ts';
import type { Node, Pod } from '../model/kube.ts';
import { EMPTY_LEDGER, type UnavailableOffering } from '../model/ledger.ts';
import { LABEL } from '../model/names.ts';
import { keyOf, withNodeName } from '../model/pods.ts';
import type { Packing, Placement } from '../packing/types.ts';
import { planHeadroom } from '../provisioning/buffers/give-way.ts';
import { requestsOf } from '../scheduling/requests.ts';
import type { Change } from '../simulation/changes.ts';
import { likeliestPrice, simulate } from '../simulation/simulate.ts';
import { hasRebalanceRecommendation } from '../snapshot/machines.ts';
import { isStatic } from '../snapshot/pools.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { isTenant, type Unit } from './census.ts';
import { completeLabels, DERIVED, deriveDaemonSets, derivePools, keptLabels } from './derive.ts';

/** Setting one node aside can strand another's pods, through affinity. */
const MOST_ROUNDS = 3;

export interface Replan {
  /** The copy, with the pods of the nodes that went as its demand. */
  snapshot: Snapshot;
  packing: Packing;
  kept: ReadonlySet<Unit>;
  /** Those of `kept` that stay because one of their pods could be planned nowhere else, with the reason. */
  stuck: ReadonlyMap<Unit, string>;
  costPerHour: number;
}

export function costOf(units: Iterable<Unit>): number {
  return sumOf(units, (unit) => unit.pricePerHour ?? 0);
}

/** The planner buys no more of an offering while a node of it has EC2's advice to leave. */
function atRisk({ claim, instanceType = '', zone = '' }: Unit): UnavailableOffering[] {
  return hasRebalanceRecommendation({ claim }) ? [{ instanceType, zone, capacityType: 'spot', untilMs: Infinity }] : [];
}

export class Replanner {
  /** Nodes that no NodePool could replace. They get pools derived from themselves. */
  readonly poolless: ReadonlySet<Unit>;
  readonly derivedDaemonSets: number;
  /** What every plan supposes, whichever nodes it keeps. */
  private readonly change: Change;
  /** By machine name: the chunks of CapacityBuffers that have room on it. They are planned like its pods. */
  readonly headroom: ReadonlyMap<string, Placement[]>;

  constructor(
    private readonly snapshot: Snapshot,
    private readonly units: readonly Unit[],
  ) {
    const { objects, ledger } = snapshot;
    const usable = snapshot.pools.filter((pool) => pool.types.length > 0 && !isStatic(pool));
    const names = new Set(usable.map(({ name }) => name));
    const isPoolless = ({ node, pricePerHour }: Unit): boolean =>
      node !== undefined && pricePerHour !== undefined && !names.has(node.metadata.labels?.[LABEL.nodePool] ?? '');
    this.poolless = new Set(units.filter(isPoolless));
    const derived = derivePools([...this.poolless], snapshot);
    const daemonSets = deriveDaemonSets(objects);
    this.derivedDaemonSets = daemonSets.length;
    const noPods = { launches: [], placements: [], unschedulable: [] };
    this.headroom = groupBy(planHeadroom(snapshot, noPods, { noLaunches: true }).placements, ({ machine }) => machine);
    this.change = {
      ledger: {
        ...EMPTY_LEDGER,
        shunned: [...ledger.shunned, ...units.flatMap(atRisk)],
        learnedMemory: ledger.learnedMemory,
      },
      ownsEveryClaim: true,
      objects: {
        nodePools: [...usable.map(({ object }) => object), ...derived.nodePools],
        nodeClasses: [...objects.nodeClasses, ...derived.nodeClasses],
        daemonSets: [...objects.daemonSets, ...daemonSets],
      },
      // A derived pool takes only the pods that no real one would.
      pools: ({ nodeClass }) => (nodeClass?.metadata.name === DERIVED ? { weight: -1 } : undefined),
    };
  }

  /** `kept` nodes stay with their pods. Only those that are also `open` take others. */
  plan(kept: Iterable<Unit>, open: ReadonlySet<Unit> = new Set()): Replan {
    const staying = new Set(kept);
    const stuck = new Map<Unit, string>();
    const homes = new Map(this.units.flatMap((unit) => this.podsOf(unit).map((pod) => [keyOf(pod), unit])));
    for (let round = 1; ; round++) {
      const closedMachines = new Set([...staying].filter((unit) => !open.has(unit)).map(({ name }) => name));
      const { snapshot, packing } = simulate(this.snapshot, this.keepingOnly(staying), { closedMachines });
      for (const { pod, refusals } of packing.unschedulable) {
        const home = homes.get(keyOf(pod));
        if (!home) continue;
        staying.add(home);
        stuck.set(home, `pod ${keyOf(pod)}: ${describeRefusals(refusals)[0]}`);
      }
      if (packing.unschedulable.length > 0 && round < MOST_ROUNDS) continue;

      return {
        snapshot,
        packing,
        kept: staying,
        stuck,
        costPerHour: likeliestPrice(packing.launches) + costOf(staying),
      };
    }
  }

  private keepingOnly(kept: ReadonlySet<Unit>): Change {
    const nodes = [...kept].flatMap((unit) => this.labelledNode(unit) ?? []);
    const demand = this.units.flatMap((unit) => (kept.has(unit) ? [] : this.unbound(unit)));
    const pods = [...[...kept].flatMap((unit) => this.podsOf(unit)), ...demand];
    // A claim holds its place in a reservation before its node has joined.
    const nodeClaims = [...kept].flatMap(({ node, claim, capacityType }) =>
      claim && !node && capacityType === 'reserved' ? claim : [],
    );
    return { ...this.change, objects: { ...this.change.objects, nodes, nodeClaims, pods }, pods: demand };
  }

  private podsOf({ name, pods }: Unit): readonly Pod[] {
    const chunks = this.headroom.get(name)?.map(({ pod }) => withNodeName(pod, name));
    return chunks ? [...pods, ...chunks] : pods;
  }

  private labelledNode(unit: Unit): Node | undefined {
    const { node } = unit;
    return node && { ...node, metadata: { ...node.metadata, labels: completeLabels(unit, this.snapshot) } };
  }

  private unbound(unit: Unit): Pod[] {
    const labels = this.poolless.has(unit) ? completeLabels(unit, this.snapshot) : {};
    return this.podsOf(unit)
      .filter(isTenant)
      .map((pod) => {
        const usesDevices = Object.keys(requestsOf(pod)).some((name) => /gpu|neuron|gaudi/.test(name));
        const nodeSelector = { ...keptLabels(labels, usesDevices), ...pod.spec.nodeSelector };
        return {
          metadata: { ...pod.metadata, deletionTimestamp: undefined },
          spec: { ...pod.spec, nodeName: undefined, nodeSelector },
          status: { phase: 'Pending' },
        };
      });
  }
}
