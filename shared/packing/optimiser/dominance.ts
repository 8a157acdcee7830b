import { remember } from '../../model/cache.ts';
import { sameData } from '../../scheduling/same-data.ts';
import { affordable } from './limit-use.ts';
import type { BinType, Problem } from './problem.ts';

/** Which bin types each item may use, with equal lists counted once. */
export class Permissions {
  /** Per item, the number of its list. */
  readonly listOf: number[];
  private readonly words: number;
  private readonly bits: Int32Array;

  constructor(problem: Problem) {
    const lists: (readonly number[])[] = [];
    const known = new Map<readonly number[], number>();
    this.listOf = problem.items.map(({ binTypes }) => {
      let list = known.get(binTypes) ?? lists.findIndex((other) => sameData(other, binTypes));
      if (list < 0) list = lists.push(binTypes) - 1;
      known.set(binTypes, list);
      return list;
    });
    this.words = Math.ceil(lists.length / 32);
    this.bits = new Int32Array(problem.binTypes.length * this.words);
    for (const [list, binTypes] of lists.entries()) {
      for (const binType of binTypes) {
        const at = binType * this.words + (list >> 5);
        this.bits[at] = (this.bits[at] ?? 0) | (1 << list);
      }
    }
  }

  allows(item: number, binType: number): boolean {
    const list = this.listOf[item] ?? 0;
    return ((this.bits[binType * this.words + (list >> 5)] ?? 0) & (1 << list)) !== 0;
  }

  /** Whether every item that may use bin type `b` may use `a`. */
  covers(a: number, b: number): boolean {
    for (let word = 0; word < this.words; word++) {
      if ((this.bits[b * this.words + word] ?? 0) & ~(this.bits[a * this.words + word] ?? 0)) return false;
    }
    return true;
  }
}

/** A dimension that some pod takes room in. */
export interface DimensionDemand {
  dimension: number;
  total: number;
  smallest: number;
}

export function demandByDimension(problem: Problem): DimensionDemand[] {
  const demands = new Map<number, DimensionDemand>();
  for (const { size, count } of problem.items) {
    for (let dimension = 0; dimension < size.length; dimension++) {
      const amount = size[dimension] ?? 0;
      if (amount <= 0 || count <= 0) continue;
      const demand = remember(demands, dimension, () => ({ dimension, total: 0, smallest: amount }));
      demand.total += amount * count;
      demand.smallest = Math.min(demand.smallest, amount);
    }
  }
  return [...demands.values()].sort((a, b) => a.dimension - b.dimension);
}

export interface IndexedType {
  index: number;
  type: BinType;
}

/**
 * The bin types that no other can stand in for at the same price or less. Room beyond the whole demand counts for
 * nothing, so a small problem keeps only a handful.
 */
export function undominated(
  problem: Problem,
  demands: DimensionDemand[],
  permissions: Permissions,
  limits: number,
): IndexedType[] {
  const dominates = (a: IndexedType, b: IndexedType): boolean => {
    if (a.type.price > b.type.price || !permissions.covers(a.index, b.index)) return false;
    for (const { dimension, total, smallest } of demands) {
      const wanted = Math.min(total, b.type.capacity[dimension] ?? 0);
      if (wanted >= smallest && (a.type.capacity[dimension] ?? 0) < wanted) return false;
    }
    for (let l = 0; l < limits; l++) if ((a.type.limitUse[l] ?? 0) > (b.type.limitUse[l] ?? 0)) return false;
    return true;
  };
  let front: IndexedType[] = [];
  let lastWinner: IndexedType | undefined;
  for (let index = 0; index < problem.binTypes.length; index++) {
    const type = problem.binTypes[index];
    if (!type || affordable(type, problem.limits) < 1) continue;
    const indexed = { index, type };
    // Neighbours in a catalog tend to be dominated by the same type.
    if (lastWinner && dominates(lastWinner, indexed)) continue;
    lastWinner = front.find((other) => dominates(other, indexed));
    if (lastWinner) continue;
    front = front.filter((other) => !dominates(indexed, other));
    front.push(indexed);
  }
  return front.sort((a, b) => a.type.price - b.type.price || a.index - b.index);
}
