import type { Pattern, Type } from './model.ts';

/** How many bins of the type the limits have room for. */
export function affordable(type: Pick<Type, 'limitUse'>, limits: readonly number[]): number {
  let most = Infinity;
  for (let l = 0; l < limits.length; l++) {
    const use = type.limitUse[l] ?? 0;
    if (use > 0) most = Math.min(most, Math.floor((limits[l] ?? 0) / use));
  }
  return Math.max(0, most);
}

/** What is left of the limits after buying `copies` bins, or after selling them if that is negative. */
export function charged(limits: readonly number[], type: Type, copies = 1): readonly number[] {
  return limits.length === 0 ? limits : limits.map((left, l) => left - copies * (type.limitUse[l] ?? 0));
}

export function limitsAfter(limits: readonly number[], patterns: readonly Pattern[]): readonly number[] {
  return patterns.reduce((left, pattern) => charged(left, pattern.type), limits);
}
