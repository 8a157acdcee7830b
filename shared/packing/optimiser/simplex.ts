import type { StepBudget } from './budget.ts';

export interface Column {
  cost: number;
  rows: readonly number[];
  amounts: readonly number[];
}

const PIVOT_TOLERANCE = 1e-7;
const GAIN_TOLERANCE = 1e-6;
/** A multiply-add on a dense row is this share of a step. */
const STEPS_PER_ENTRY = 0.2;

/**
 * Minimises cost over amounts of columns, so that each row reaches its target: a revised simplex with a dense
 * inverse. Columns can be added between runs, and each run starts from the last basis. A row with a positive target
 * may fall short at `penalty` a unit, so there is always a solution.
 */
export class CoveringProgram<C extends Column> {
  /** What one more unit of each row's target would cost. */
  readonly duals: Float64Array;
  private columns: C[] = [];
  private readonly size: number;
  /** Undefined where a row's shortfall or surplus is basic. */
  private readonly basis: (C | undefined)[];
  private readonly levels: Float64Array;
  /** Column after column. */
  private readonly inverse: Float64Array;
  private readonly direction: Float64Array;

  constructor(targets: readonly number[], penalty: number) {
    const size = targets.length;
    this.size = size;
    this.basis = targets.map(() => undefined);
    this.duals = new Float64Array(targets.map((target) => (target > 0 ? penalty : 0)));
    // Nudging the targets apart avoids the ties on which a simplex stalls.
    this.levels = new Float64Array(targets.map((target, row) => Math.abs(target) + 1e-8 * (1 + ((row * 0.618) % 1))));
    this.inverse = new Float64Array(size * size);
    this.direction = new Float64Array(size);
    for (const [row, target] of targets.entries()) this.inverse[row * size + row] = target > 0 ? 1 : -1;
  }

  add(column: C): void {
    this.columns.push(column);
  }

  /** Forgets all but the `count` most promising columns, and returns those. */
  trim(count: number): readonly C[] {
    if (this.columns.length <= count) return this.columns;
    const ranked = this.columns.map((column) => ({ column, rank: this.reducedCost(column) / column.cost }));
    ranked.sort((a, b) => a.rank - b.rank);
    this.columns = ranked.slice(0, count).map(({ column }) => column);
    return this.columns;
  }

  solution(): { column: C; amount: number }[] {
    return this.basis.flatMap((column, row) => (column ? [{ column, amount: this.levels[row] ?? 0 }] : []));
  }

  optimise(budget: StepBudget): void {
    while (!budget.isUsedUp) {
      const surplus = this.duals.findIndex((dual) => dual < -1e-9);
      const column = surplus < 0 ? this.mostPromising(budget) : undefined;
      const entering = surplus < 0 ? column : { cost: 0, rows: [surplus], amounts: [-1] };
      const row = entering ? this.leavingRow(entering) : -1;
      if (!entering || row < 0) return;
      this.pivot(row, this.reducedCost(entering), budget);
      this.basis[row] = column;
    }
  }

  private reducedCost({ cost, rows, amounts }: Column): number {
    let reduced = cost;
    for (let k = 0; k < rows.length; k++) reduced -= (this.duals[rows[k] ?? 0] ?? 0) * (amounts[k] ?? 0);
    return reduced;
  }

  private mostPromising(budget: StepBudget): C | undefined {
    let best: C | undefined;
    let bestRank = -GAIN_TOLERANCE;
    let entries = 0;
    for (const column of this.columns) {
      const rank = this.reducedCost(column) / column.cost;
      entries += column.rows.length + 2;
      if (rank >= bestRank) continue;
      best = column;
      bestRank = rank;
    }
    budget.spend(entries * STEPS_PER_ENTRY + 10);
    return best;
  }

  /** Sets `direction` to the entering column in terms of the basis, and finds the row that reaches zero first. */
  private leavingRow({ rows, amounts }: Column): number {
    const { size, direction, inverse, levels } = this;
    direction.fill(0);
    for (let k = 0; k < rows.length; k++) {
      const start = (rows[k] ?? 0) * size;
      const amount = amounts[k] ?? 0;
      for (let row = 0; row < size; row++)
        direction[row] = (direction[row] ?? 0) + amount * (inverse[start + row] ?? 0);
    }
    let leaving = -1;
    let least = Infinity;
    for (let row = 0; row < size; row++) {
      const rate = direction[row] ?? 0;
      if (rate <= PIVOT_TOLERANCE || (levels[row] ?? 0) / rate >= least) continue;
      leaving = row;
      least = (levels[row] ?? 0) / rate;
    }
    return leaving;
  }

  private pivot(leaving: number, reducedCost: number, budget: StepBudget): void {
    const { size, direction, inverse, levels, duals } = this;
    const rate = direction[leaving] ?? 1;
    const step = (levels[leaving] ?? 0) / rate;
    for (let row = 0; row < size; row++) levels[row] = Math.max(0, (levels[row] ?? 0) - step * (direction[row] ?? 0));
    levels[leaving] = step;
    let touched = 4;
    for (let column = 0; column < size; column++) {
      const start = column * size;
      const factor = (inverse[start + leaving] ?? 0) / rate;
      if (Math.abs(factor) < 1e-14) continue;
      for (let row = 0; row < size; row++)
        inverse[start + row] = (inverse[start + row] ?? 0) - factor * (direction[row] ?? 0);
      inverse[start + leaving] = factor;
      duals[column] = (duals[column] ?? 0) + reducedCost * factor;
      touched++;
    }
    budget.spend(touched * size * STEPS_PER_ENTRY);
  }
}
