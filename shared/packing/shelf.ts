// What a pool can buy, laid out so that the planner can ask "which of these suit this pod" cheaply and often.

import { currentLabelName, WELL_KNOWN_LABELS, withAliases } from '../catalog/labels.ts';
import type { Cache } from '../model/cache.ts';
import { BoundedCache, remember } from '../model/cache.ts';
import type { SizedOffering, SizedType } from '../model/catalog.ts';
import { compareText } from '../model/hash.ts';
import type { Labels, Requirement, Taint } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { bulkOf, type Resources, sumResources } from '../model/resources.ts';
import { meetsRequirement } from '../model/selectors.ts';
import type { Daemon } from '../scheduling/daemons.ts';
import { subtract } from '../scheduling/existing-node.ts';
import { LIFECYCLE_LABELS, type NodeInfo } from '../scheduling/node-info.ts';
import { type Clause, NODE_NAME, untoleratedTaint } from '../scheduling/node-rules.ts';
import type { Pool } from '../snapshot/types.ts';
import { VOLUME_SLOTS } from './groups.ts';

/** A type with its DaemonSets on it. Offerings share one unless a DaemonSet tells them apart. */
export interface Size {
  id: number;
  daemons: Daemon[];
  overhead: Resources;
  /** What is left for other pods. */
  room: Resources;
}

export interface Choice {
  index: number;
  type: SizedType;
  offering: SizedOffering;
  /** The price, raised by the risk of interruption. */
  cost: number;
  size: Size;
}

/** Some of a shelf's choices. */
export interface Subset {
  id: number;
  /** By `Choice.index`. */
  has: Uint8Array;
  /** Cheapest first. */
  choices: readonly Choice[];
}

type Listing = Omit<Choice, 'size'>;

/** A type that loses a fifth of its Spot instances a month must be a tenth cheaper to be worth it. */
const RISK_WEIGHT = 0.5;
/** No selector can name it, as it is no valid label value. */
const UNKNOWN_NAME = '(new node)';

export function shelfOf(pool: Pool, custom: Labels, daemons: readonly Daemon[], cache: Cache): Shelf {
  const key = JSON.stringify([pool.name, pool.labels, pool.taints, pool.requirements, custom]);
  return remember(shelvesOf(pool.types, daemons, cache), key, () => new Shelf(pool, custom, daemons, cache));
}

function shelvesOf(types: readonly SizedType[], daemons: readonly Daemon[], cache: Cache): Map<string, Shelf> {
  return cache.getWhile(shelvesOf, types, [daemons], () => new Map());
}

/** A pool's offerings under one choice of its custom labels. It keeps nothing that changes as a plan is made. */
export class Shelf {
  readonly poolName: string;
  readonly taints: readonly Taint[];
  readonly custom: Labels;
  readonly labels: Labels;
  readonly minValues: readonly Requirement[];
  readonly all: Subset;
  private readonly listings: readonly Listing[];
  private readonly subsets = new BoundedCache<Subset>();
  private lastId = 0;

  constructor(
    pool: Pool,
    custom: Labels,
    daemons: readonly Daemon[],
    readonly cache: Cache,
  ) {
    this.poolName = pool.name;
    this.taints = pool.taints;
    this.custom = custom;
    this.labels = { ...pool.labels, ...custom, ...LIFECYCLE_LABELS, [LABEL.hostname]: UNKNOWN_NAME };
    this.minValues = pool.requirements.filter(({ key, minValues }) => minValues && WELL_KNOWN_LABELS.has(key));
    this.listings = cache.get(listingsOf, pool.types, () => listingsOf(pool.types));
    const choices = this.withSizes(daemons.filter((daemon) => !untoleratedTaint(pool.taints, daemon.tolerations)));
    this.all = { id: 0, has: new Uint8Array(choices.length).fill(1), choices };
  }

  labelOf({ type, offering }: Listing, key: string): string | undefined {
    if (key === NODE_NAME) return UNKNOWN_NAME;
    const name = currentLabelName(key);
    return offering.labels[name] ?? type.labels[name] ?? this.labels[name];
  }

  /** The node that a choice would make. */
  nodeInfoOf({ type, offering }: Choice, name = UNKNOWN_NAME): NodeInfo {
    const labels = withAliases({ ...this.labels, ...type.labels, ...offering.labels, [LABEL.hostname]: name });
    return { name, labels, taints: this.taints, pods: [] };
  }

  /** `name` identifies the test among those made of this subset, and the answer is kept. */
  filter(subset: Subset, name: string, makeTest: () => (choice: Choice) => boolean): Subset {
    return remember(this.subsets, `${subset.id} ${name}`, () => {
      const choices = subset.choices.filter(makeTest());
      if (choices.length === subset.choices.length) return subset;
      const has = new Uint8Array(this.listings.length);
      for (const { index } of choices) has[index] = 1;
      return { id: ++this.lastId, has, choices };
    });
  }

  matching(subset: Subset, clauses: readonly Clause[]): Subset {
    let left = subset;
    for (const clause of clauses) left = this.filter(left, JSON.stringify(clause.terms), () => this.testOf(clause));
    return left;
  }

  common(a: Subset, b: Subset): Subset {
    return a === b ? a : this.filter(a, `and ${b.id}`, () => (choice) => b.has[choice.index] === 1);
  }

  private testOf(clause: Clause): (listing: Listing) => boolean {
    const terms = clause.terms.map((term) =>
      term.map((requirement) => {
        const verdicts = new Map<string | undefined, boolean>();
        return (listing: Listing): boolean => {
          const value = this.labelOf(listing, requirement.key);
          return verdicts.get(value) ?? remember(verdicts, value, () => meetsRequirement(requirement, value));
        };
      }),
    );
    return (listing) => terms.some((tests) => tests.every((test) => test(listing)));
  }

  private withSizes(daemons: readonly Daemon[]): Choice[] {
    const tests = daemons.map((daemon) => daemon.node.map((clause) => this.testOf(clause)));
    const sizes = new Map<string, Size>();
    return this.listings.map((listing) => {
      const present = daemons.filter((_, index) => tests[index]?.every((test) => test(listing)));
      const { name, allocatable, volumeLimit } = listing.type;
      const size = remember(sizes, `${name} ${present.map(({ key }) => key)}`, () => {
        const overhead = sumResources(present.map(({ requests }) => requests));
        const room = subtract({ ...allocatable, [VOLUME_SLOTS]: volumeLimit }, overhead);
        return { id: sizes.size, daemons: present, overhead, room };
      });
      return { index: listing.index, type: listing.type, offering: listing.offering, cost: listing.cost, size };
    });
  }
}

/** At one price the roomier type comes first. */
function listingsOf(types: readonly SizedType[]): Listing[] {
  const listings = types.flatMap((type) =>
    type.offerings.map((offering) => {
      const risk = offering.capacityType === 'spot' ? (type.interruptionRate ?? 0) : 0;
      return { index: 0, type, offering, cost: offering.pricePerHour * (1 + RISK_WEIGHT * risk) };
    }),
  );
  listings.sort(
    (a, b) =>
      a.cost - b.cost ||
      bulkOf(b.type.allocatable) - bulkOf(a.type.allocatable) ||
      compareText(a.type.name, b.type.name) ||
      compareText(a.offering.capacityType, b.offering.capacityType) ||
      compareText(a.offering.zone, b.offering.zone),
  );
  for (const [index, listing] of listings.entries()) listing.index = index;
  return listings;
}

/** A quick test of whether a choice has room for these needs. */
export function roomTest(needs: Resources): (choice: Choice) => boolean {
  const { cpu = 0, memory = 0, ...rest } = needs;
  const others = Object.entries(rest).filter(([, amount]) => amount > 0);
  return ({ size: { room } }) =>
    cpu <= (room.cpu ?? 0) &&
    memory <= (room.memory ?? 0) &&
    others.every(([name, amount]) => amount <= (room[name] ?? 0));
}
