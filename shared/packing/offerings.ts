// Which offerings a launch names to EC2.
import type { CapacityType } from '../model/catalog.ts';
import type { Policy } from '../model/policy.ts';
import { maxResources, type Resources } from '../model/resources.ts';
import type { Allowance } from './allowance.ts';
import { MIN_SPOT_TYPES, spotCeiling } from './flexibility.ts';
import { type Draft, type Load, needsOf } from './lots.ts';
import { unmetMinValues, valuesOf } from './min-values.ts';
import { type Choice, roomTest, type Shelf, type Subset } from './shelf.ts';
import type { SpreadGuard } from './spread-guard.ts';

const MAX_TYPES = 60;
/** Spot types this near the planned price are all offered, beyond the first `MIN_SPOT_TYPES`. */
const NEAR_SPOT = 1.2;
const ON_DEMAND_RULE: PriceRule = { near: 1.15, least: 1, most: 8, ceiling: Infinity };

interface PriceRule {
  near: number;
  least: number;
  most: number;
  ceiling: number;
}

type Choices = Draft['core'];

export interface Terms {
  allowance: Allowance;
  guard: SpreadGuard;
  minValues: Policy['minValues'];
}

/** What may be offered for one node: cheapest first, and those that pass the test. */
interface Field {
  shelf: Shelf;
  choices: readonly Choice[];
  suits: (choice: Choice) => boolean;
}

/** The fewest offerings that a node for this load can be launched with, within what the limits have left. */
export function findCore(load: Load, terms: Terms): Choices | undefined {
  const { shelf, shares } = load;
  const open = fieldOf(load, shelf.all, terms);
  const harmless = terms.guard.harmless(shelf);
  const coreOn = (market?: CapacityType): Choices | undefined => {
    const suits = (choice: Choice): boolean =>
      (!market || choice.offering.capacityType === market) && open.suits(choice);
    const planned =
      open.choices.find((choice) => harmless.has[choice.index] && suits(choice)) ?? open.choices.find(suits);
    if (!planned || shelf.minValues.length === 0) return planned && [planned];
    const field = fieldOf(load, terms.guard.alike(shelf, shares, planned), terms);
    return withMinValues([planned], field, terms);
  };
  return coreOn() ?? (shelf.minValues.length > 0 ? coreOn('on-demand') : undefined);
}

/** A draft's full lists. Its share of the limits must have been refunded, so that the limits say how large it may be. */
export function findOfferings(draft: Draft, terms: Terms): { offerings: Choices; fallback: Choice[] } {
  const { shelf, shares, core } = draft;
  const field = fieldOf(draft, terms.guard.alike(shelf, shares, core[0]), terms);
  const listOn = (market: CapacityType): Choices | undefined => {
    const first = field.choices.find((choice) => choice.offering.capacityType === market && field.suits(choice));
    if (!first) return undefined;
    return withMinValues(
      market === 'spot' ? spotList(first, field) : nearby(first, field, ON_DEMAND_RULE),
      field,
      terms,
    );
  };
  const market = core[0].offering.capacityType;
  return { offerings: listOn(market) ?? core, fallback: (market === 'spot' && listOn('on-demand')) || [] };
}

export function limitUsageOf(choices: readonly Choice[]): Resources {
  const types = new Set(choices.map(({ type }) => type));
  const limitUsage: Record<string, number> = { ...maxResources([...types].map(({ capacity }) => capacity)), nodes: 1 };
  // A launch offers only what draws on the same counts as its first choice.
  for (const count of choices[0]?.offering.counts ?? []) limitUsage[count] = 1;
  return limitUsage;
}

function fieldOf({ shelf, shares, floor = {} }: Load, within: Subset, { allowance }: Terms): Field {
  const subsets = [...new Set([within, ...shares.flatMap(({ lot }) => lot.access.get(shelf) ?? [])])];
  const [smallest = within, ...others] = subsets.sort((a, b) => a.choices.length - b.choices.length);
  const hasRoom = roomTest(maxResources([needsOf(shares), floor]));
  return {
    shelf,
    choices: smallest.choices,
    suits: (choice) =>
      hasRoom(choice) && others.every(({ has }) => has[choice.index]) && !allowance.broken(shelf.poolName, choice),
  };
}

/**
 * One Spot price can lie so far below the rest that too few types are near it. EC2 is then offered it all the same,
 * but the plan counts on the cheapest offering that has enough others near.
 */
function spotList(cheapest: Choice, field: Field): Choices {
  const ceilingOf = ({ offering }: Choice): number => spotCeiling(offering.pricePerHour);
  const rule = { near: NEAR_SPOT, least: MIN_SPOT_TYPES, most: MAX_TYPES };
  const hasEnough = (choices: Choices): boolean => new Set(choices.map(({ type }) => type)).size >= MIN_SPOT_TYPES;
  const close = nearby(cheapest, field, { ...rule, ceiling: ceilingOf(cheapest) });
  if (hasEnough(close)) return close;
  for (const planned of close.slice(1)) {
    const wider = nearby(cheapest, field, { ...rule, ceiling: ceilingOf(planned) });
    if (hasEnough(wider)) return [planned, ...wider.filter((choice) => choice !== planned)];
  }
  return close;
}

/** Every suitable offering within `near` times the first, and further ones until there are `least` types. */
function nearby(first: Choice, { choices, suits }: Field, rule: PriceRule): Choices {
  const found: Choices = [first];
  const types = new Set([first.type]);
  let bound = first.cost * rule.near;
  for (const choice of choices) {
    if (choice.index <= first.index) continue;
    // The order is by cost, which risk never raises to twice the price.
    if (choice.cost > bound && (types.size >= rule.least || choice.cost > 2 * rule.ceiling)) break;
    const { capacityType, pricePerHour } = choice.offering;
    if (capacityType !== first.offering.capacityType || pricePerHour > rule.ceiling || !suits(choice)) continue;
    if (types.size >= rule.most && !types.has(choice.type)) continue;
    types.add(choice.type);
    found.push(choice);
    bound = Math.max(bound, choice.cost);
  }
  return found;
}

/** Adds the cheapest choices that bring a missing value, whatever their price: the pool has asked for them. */
function withMinValues(found: Choices, { shelf, choices, suits }: Field, terms: Terms): Choices | undefined {
  if (!unmetMinValues(shelf, found)) return found;
  const [first] = found;
  const needed: Choices = [first];
  for (const { key, minValues = 0 } of shelf.minValues) {
    const values = valuesOf(shelf, needed, key);
    for (const choice of choices) {
      if (values.size >= minValues) break;
      const value = shelf.labelOf(choice, key);
      if (value === undefined || values.has(value)) continue;
      if (choice.offering.capacityType !== first.offering.capacityType || !suits(choice)) continue;
      values.add(value);
      needed.push(choice);
    }
  }
  const types = new Set([...new Set([...needed, ...found].map(({ type }) => type))].slice(0, MAX_TYPES));
  const rest = [...new Set([...needed, ...found])].filter((choice) => choice !== first && types.has(choice.type));
  const all: Choices = [first, ...rest.sort((a, b) => a.index - b.index)];
  return terms.minValues === 'strict' && unmetMinValues(shelf, all) ? undefined : all;
}
