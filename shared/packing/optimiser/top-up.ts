// Gives whatever room the limits still allow to pods that were left unplaced.
import { cheapestType, intoGaps, OpenBin } from './bin.ts';
import type { StepBudget } from './budget.ts';
import { buildGreedily, MOST_LIMIT_WEIGHT } from './greedy.ts';
import { charged, limitsAfter } from './limit-use.ts';
import { type BinPlan, mergeCounts, type Pattern, type Shape, type ShapeCount } from './model.ts';
import type { Search } from './values.ts';

/** In a plan this small, every trade is tried even when the steps have run out. */
const FEW_BINS = 8;

/** One priority after another: into gaps, then into new bins, then into bins traded for larger ones. */
export function placeByPriority(search: Search, start: Pattern[], queue: ShapeCount[], budget: StepBudget): BinPlan {
  const bins = start.map((pattern) => new OpenBin(pattern));
  let limits = limitsAfter(search.model.limits, start);
  const left: ShapeCount[] = [];
  for (const priority of new Set(queue.map(({ shape }) => shape.priority))) {
    const tier = queue.filter(({ shape }) => shape.priority === priority);
    const demand = mergeCounts(tier.map((entry) => intoGaps(bins, entry)));
    const bought = buildGreedily(search, { demand, limits, limitWeight: MOST_LIMIT_WEIGHT }, budget);
    for (const pattern of bought.patterns) bins.push(new OpenBin(pattern));
    limits = limitsAfter(limits, bought.patterns);
    for (const entry of bought.left) {
      let rest = intoGaps(bins, entry);
      for (let at = 0; at < bins.length && rest.count > 0 && (!budget.isUsedUp || bins.length < FEW_BINS); ) {
        const bin = bins[at];
        const larger = bin && enlarged(search, bin, rest.shape, limits, budget);
        if (bin && larger) {
          limits = charged(charged(limits, bin.type, -1), larger.type);
          bins[at] = larger;
          rest = intoGaps([larger], rest);
        } else at++;
      }
      left.push(rest);
    }
  }
  return { patterns: bins.map((bin) => bin.toPattern()), left: mergeCounts(left) };
}

/** The bin's pods in the cheapest type that has room for one more of the shape, if the limits allow the trade. */
function enlarged(
  { model }: Search,
  bin: OpenBin,
  shape: Shape,
  limits: readonly number[],
  budget: StepBudget,
): OpenBin | undefined {
  const { contents } = bin.toPattern();
  budget.spend(2 * model.types.length + 10 * contents.length);
  const type = cheapestType(model, [...contents, { shape, count: 1 }], charged(limits, bin.type, -1));
  const larger = type && new OpenBin({ type, contents });
  return larger?.roomFor(shape) ? larger : undefined;
}
