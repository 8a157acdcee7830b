/** A count of steps, each about one look at one shape. It stands in for a clock, so that results repeat. */
export class StepBudget {
  constructor(
    public left: number,
    private readonly parent?: StepBudget,
  ) {}

  get isUsedUp(): boolean {
    return this.left <= 0;
  }

  spend(steps: number): void {
    this.left -= steps;
    this.parent?.spend(steps);
  }

  take(steps: number): StepBudget {
    return new StepBudget(Math.min(steps, this.left), this);
  }

  /** A share of what is left. Whatever it does not use stays with this budget. */
  part(share: number): StepBudget {
    return new StepBudget(Math.max(0, this.left) * share, this);
  }
}

/** Numbers from 0 up to 1, the same ones on every run: a linear congruential generator. */
export function fixedSequence(): () => number {
  let state = 1;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Tells when a search has gone on for `patience`, in any unit, without its cost falling by a share worth having. */
export class Progress {
  private mark = Infinity;
  private idle = 0;

  constructor(private readonly patience: number) {}

  get stalled(): boolean {
    return this.idle >= this.patience;
  }

  note(cost: number, elapsed = 1): void {
    this.idle += elapsed;
    if (cost >= this.mark * (1 - WORTH_HAVING)) return;
    this.mark = cost;
    this.idle = 0;
  }
}

const WORTH_HAVING = 3e-4;
