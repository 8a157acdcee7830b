// The most that a consolidation could save, from arithmetic alone. It spares the search the trials that cannot pay.

import { remember } from '../model/cache.ts';
import { sumOf } from '../model/collections.ts';
import { needsReplacement } from '../model/pods.ts';
import { ExistingNode } from '../scheduling/existing-node.ts';
import { requestsOf } from '../scheduling/requests.ts';
import type { Candidate } from '../snapshot/candidates.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { priceOfCandidates, ROUNDING } from './savings.ts';

/** An amount of each, or a price for each. */
interface Pair {
  cpu: number;
  memory: number;
}

/** A pod that is larger than every gap needs new room, and no type sells room for less than the tariffs. */
export class SavingCeiling {
  private readonly gaps: Pair[];
  private readonly tariffs: Pair[];
  private readonly homeless = new Map<Candidate, Pair>();

  constructor({ machines, objects, pools }: Snapshot) {
    const rooms = machines
      .filter(({ phase }) => phase === 'ready')
      .map((machine) => new ExistingNode(machine, objects).free);
    this.gaps = largestOf(
      rooms
        .filter(({ pods = 0 }) => pods > 0)
        .map(({ cpu = 0, memory = 0 }) => ({ cpu: Math.max(0, cpu), memory: Math.max(0, memory) })),
    );
    const perDollar = pools
      .flatMap(({ types }) => types)
      .map(({ allocatable: { cpu = 0, memory = 0 }, offerings }) => {
        const price = Math.max(ROUNDING, Math.min(...offerings.map(({ pricePerHour }) => pricePerHour)));
        return { cpu: cpu / price, memory: memory / price };
      });
    this.tariffs = tariffsOf(largestOf(perDollar));
  }

  /** In dollars an hour. It holds for as long as no gap grows. */
  of(candidates: readonly Candidate[]): number {
    const loads = candidates.map((candidate) => remember(this.homeless, candidate, () => this.homelessOn(candidate)));
    return priceOfCandidates(candidates) - Math.max(0, ...this.tariffs.map((tariff) => costOf(sum(loads), tariff)));
  }

  private homelessOn({ machine }: Candidate): Pair {
    return sum(
      machine.pods
        .filter(needsReplacement)
        .map(requestsOf)
        .map(({ cpu = 0, memory = 0 }) => ({ cpu, memory }))
        .filter(({ cpu, memory }) => !this.gaps.some((gap) => gap.cpu >= cpu && gap.memory >= memory)),
    );
  }
}

function sum(pairs: readonly Pair[]): Pair {
  return { cpu: sumOf(pairs, ({ cpu }) => cpu), memory: sumOf(pairs, ({ memory }) => memory) };
}

function costOf(amount: Pair, tariff: Pair): number {
  return amount.cpu * tariff.cpu + amount.memory * tariff.memory;
}

/** Those that no other equals in both, from the most CPU to the most memory. */
function largestOf(pairs: readonly Pair[]): Pair[] {
  const largest: Pair[] = [];
  for (const pair of pairs.toSorted((a, b) => b.cpu - a.cpu || b.memory - a.memory))
    if (pair.memory > (largest.at(-1)?.memory ?? -1)) largest.push(pair);
  return largest;
}

/** The edges of the convex hull of what a dollar buys. At each of these prices, no type is worth more than it costs. */
function tariffsOf(perDollar: readonly Pair[]): Pair[] {
  const edge = (a: Pair, b: Pair): Pair => ({ cpu: b.memory - a.memory, memory: a.cpu - b.cpu });
  const hull: Pair[] = [];
  for (const next of perDollar) {
    for (let [a, b] = hull.slice(-2); a && b && costOf(b, edge(a, next)) <= costOf(a, edge(a, next)); ) {
      hull.pop();
      [a, b] = hull.slice(-2);
    }
    hull.push(next);
  }
  const edges = hull.slice(1).map((b, at) => edge(hull[at] ?? b, b));
  return [{ cpu: 1, memory: 0 }, { cpu: 0, memory: 1 }, ...edges].flatMap((ratio) => {
    const most = Math.max(0, ...hull.map((amount) => costOf(amount, ratio)));
    return most > 0 ? { cpu: ratio.cpu / most, memory: ratio.memory / most } : [];
  });
}
