// Forces one pod into a full bin, then trades pods between the two bins until neither is overfull.
import { OpenBin } from './bin.ts';
import type { StepBudget } from './budget.ts';
import type { Shape, ShapeCount } from './model.ts';

const MOST_TRADES = 10;

/** The pods of one shape that may leave a bin, with their size in each dimension of interest. */
interface Movable {
  shape?: Shape;
  size: number[];
}

/**
 * The pods to move from `from` to `to`, or with a negative count the other way, so that one pod of the shape ends in
 * `to`. No item for which `isConfined` holds is gathered into one of the two bins.
 */
export function rebalance(
  shape: Shape,
  from: OpenBin,
  to: OpenBin,
  isConfined: (shape: Shape) => boolean,
  budget: StepBudget,
): ShapeCount[] | undefined {
  if (!to.admits(shape)) return undefined;
  const first = new OpenBin(from.toPattern());
  const second = new OpenBin(to.toPattern());
  const shapes = [...first.counts.keys(), ...second.counts.keys()];
  const dimensions = [...new Set(shapes.flatMap((other) => other.dimensions))];
  const scales = dimensions.map(
    (d) => 1 / Math.max(1, Math.min(first.type.capacity[d] ?? 0, second.type.capacity[d] ?? 0)),
  );
  const moves: ShapeCount[] = [];
  const move = (moved: Shape | undefined, count: number): void => {
    if (!moved) return;
    first.add(moved, -count);
    second.add(moved, count);
    moves.push({ shape: moved, count });
  };
  const movablesOf = (source: OpenBin, target: OpenBin): Movable[] => [
    { size: dimensions.map(() => 0) },
    ...[...source.counts]
      .filter(([other, count]) => target.admits(other) && !(count === 1 && target.countOf(other) && isConfined(other)))
      .map(([other]) => ({ shape: other, size: dimensions.map((d) => sizeIn(other, d)) })),
  ];
  const overflowAfter = (out: number[], back: number[]): number => {
    let overflow = 0;
    for (let k = 0; k < dimensions.length; k++) {
      const d = dimensions[k] ?? 0;
      const net = (out[k] ?? 0) - (back[k] ?? 0);
      overflow +=
        (Math.max(0, net - (second.free[d] ?? 0)) + Math.max(0, -net - (first.free[d] ?? 0))) * (scales[k] ?? 0);
    }
    return overflow;
  };
  move(shape, 1);
  let least = overflowAfter([], []);
  for (let trade = 0; trade < MOST_TRADES && least > 0; trade++) {
    const backs = movablesOf(second, first);
    let best: [Movable, Movable] | undefined;
    for (const out of movablesOf(first, second)) {
      budget.spend(backs.length + 20);
      for (const back of backs) {
        const overflow = overflowAfter(out.size, back.size);
        if (overflow >= least) continue;
        least = overflow;
        best = [out, back];
      }
    }
    if (!best) return undefined;
    move(best[0].shape, 1);
    move(best[1].shape, -1);
  }
  return least === 0 ? moves : undefined;
}

export function sizeIn(shape: Shape, dimension: number): number {
  const k = shape.dimensions.indexOf(dimension);
  return k < 0 ? 0 : (shape.sizes[k] ?? 0);
}
