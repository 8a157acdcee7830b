// The nodes that a pool can launch.

import { currentLabelName, WELL_KNOWN_LABELS, withAliases } from '../catalog/labels.ts';
import { remember } from '../model/cache.ts';
import type { SizedOffering, SizedType } from '../model/catalog.ts';
import { compareText } from '../model/hash.ts';
import type { Labels, Requirement, Taint } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { bulkOf, type Resources, sumResources } from '../model/resources.ts';
import { type Daemon, daemonsOf, runsOn } from '../scheduling/daemons.ts';
import { subtract } from '../scheduling/existing-node.ts';
import { LIFECYCLE_LABELS, labelOf, type NodeInfo } from '../scheduling/node-info.ts';
import { NODE_NAME, type NodeView } from '../scheduling/node-rules.ts';
import type { Pool, SchedulingInputs } from '../snapshot/types.ts';
import { OptionSet } from './option-set.ts';
import { VOLUME_SLOTS } from './pod-groups.ts';

/** An instance type with its DaemonSets on it. Offerings share one unless a DaemonSet tells them apart. */
export interface NodeSize {
  id: number;
  daemons: Daemon[];
  overhead: Resources;
  /** What is left for other pods. */
  room: Resources;
}

export type NodeOptions = [NodeOption, ...NodeOption[]];

interface RankedOffering {
  type: SizedType;
  offering: SizedOffering;
  /** The price, raised by the risk of interruption. */
  cost: number;
}

/** A type that loses a fifth of its Spot instances a month must be a tenth cheaper to be worth it. */
const RISK_WEIGHT = 0.5;
/** No selector can name it, as it is no valid label value. */
const UNKNOWN_NAME = '(new node)';

export function poolOfferingsOf(pool: Pool, customLabels: Labels, cluster: SchedulingInputs): PoolOfferings {
  const known = knownOfferingsOf(pool, cluster);
  const key = JSON.stringify([pool.name, pool.weight, pool.labels, pool.taints, pool.requirements, customLabels]);
  return remember(known, key, () => new PoolOfferings(pool, customLabels, cluster));
}

function knownOfferingsOf({ types }: Pool, cluster: SchedulingInputs): Map<string, PoolOfferings> {
  return cluster.cache.getWhile(knownOfferingsOf, types, [daemonsOf(cluster)], () => new Map());
}

/** A pool's offerings under one choice of its custom labels. It keeps nothing that changes as a plan is made. */
export class PoolOfferings {
  readonly name: string;
  readonly weight: number;
  readonly taints: readonly Taint[];
  readonly labels: Labels;
  readonly minValues: readonly Requirement[];
  readonly all: OptionSet;
  /** The results of `distinctOptions`, which a consolidation search asks for again and again. */
  readonly distinctBySets = new Map<string, NodeOption[]>();
  lastSetId = 0;
  private readonly daemons: readonly Daemon[];
  private readonly sizes = new Map<string, NodeSize>();

  constructor(
    pool: Pool,
    readonly customLabels: Labels,
    cluster: SchedulingInputs,
  ) {
    this.name = pool.name;
    this.weight = pool.weight;
    this.taints = pool.taints;
    this.labels = { ...pool.labels, ...customLabels, ...LIFECYCLE_LABELS, [LABEL.hostname]: UNKNOWN_NAME };
    this.minValues = pool.requirements.filter(({ key, minValues }) => minValues && WELL_KNOWN_LABELS.has(key));
    this.daemons = daemonsOf(cluster);
    const ranked = cluster.cache.get(cheapestFirst, pool.types, () => cheapestFirst(pool.types));
    const options = ranked.map(({ type, offering, cost }, index) => new NodeOption(this, index, type, offering, cost));
    this.all = new OptionSet(this, options);
  }

  sizeOf(option: NodeOption): NodeSize {
    const daemons = this.daemons.filter((daemon) => runsOn(daemon, option));
    const { name, allocatable, volumeLimit } = option.type;
    return remember(this.sizes, `${name} ${daemons.map(({ key }) => key)}`, () => {
      const overhead = sumResources(daemons.map(({ requests }) => requests));
      const room = subtract({ ...allocatable, [VOLUME_SLOTS]: volumeLimit }, overhead);
      return { id: this.sizes.size, daemons, overhead, room };
    });
  }
}

/** One offering of a pool, seen as the node that it would become. */
export class NodeOption implements NodeView {
  readonly size: NodeSize;
  private knownTemplate?: NodeInfo;

  constructor(
    readonly pool: PoolOfferings,
    readonly index: number,
    readonly type: SizedType,
    readonly offering: SizedOffering,
    readonly cost: number,
  ) {
    this.size = pool.sizeOf(this);
  }

  get taints(): readonly Taint[] {
    return this.pool.taints;
  }

  /** Stands for all such nodes when spreads and affinities are counted. */
  get template(): NodeInfo {
    this.knownTemplate ??= { isTemplate: true, ...this.toNode(UNKNOWN_NAME) };
    return this.knownTemplate;
  }

  /** Agrees with `toNode`, which is too slow for thousands of offerings. The differential test covers this. */
  labelOf(key: string): string | undefined {
    if (key === NODE_NAME) return UNKNOWN_NAME;
    const name = currentLabelName(key);
    return this.offering.labels[name] ?? this.type.labels[name] ?? this.pool.labels[name];
  }

  toNode(name: string): NodeInfo {
    const labels = { ...this.pool.labels, ...this.type.labels, ...this.offering.labels, [LABEL.hostname]: name };
    return { name, pods: [], taints: this.taints, labelOf, labels: withAliases(labels) };
  }
}

/** At one cost the larger type comes first. */
function cheapestFirst(types: readonly SizedType[]): RankedOffering[] {
  const ranked = types.flatMap((type) =>
    type.offerings.map((offering) => {
      const risk = offering.capacityType === 'spot' ? (type.interruptionRate ?? 0) : 0;
      return { type, offering, cost: offering.pricePerHour * (1 + RISK_WEIGHT * risk) };
    }),
  );
  return ranked.sort(
    (a, b) =>
      a.cost - b.cost ||
      bulkOf(b.type.allocatable) - bulkOf(a.type.allocatable) ||
      compareText(a.type.name, b.type.name) ||
      compareText(a.offering.capacityType, b.offering.capacityType) ||
      compareText(a.offering.zone, b.offering.zone),
  );
}
