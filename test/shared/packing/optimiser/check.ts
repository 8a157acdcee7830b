// Judges solutions by the contract alone. It shares no code with the optimiser.

const sum = (list, amount) => list.reduce((total, entry) => total + amount(entry), 0);

export const priceOf = (problem, solution) => sum(solution.bins, (bin) => problem.binTypes[bin.binType].price);

/** The first rule that one bin breaks, if any. */
export function binFault({ items, binTypes, sharedCaps }, { binType, contents }) {
  for (const { item, count } of contents) {
    if (!Number.isInteger(count) || count < 1) return `count ${count}`;
    if (contents.filter((other) => other.item === item).length > 1) return 'an item listed twice';
    if (!items[item].binTypes.includes(binType)) return 'a forbidden type';
    if (count > (items[item].maxPerBin ?? Infinity)) return 'over maxPerBin';
    if (contents.some((other) => items[item].conflicts?.includes(other.item))) return 'a conflict';
  }
  for (const [d, capacity] of binTypes[binType].capacity.entries()) {
    if (sum(contents, ({ item, count }) => items[item].size[d] * count) > capacity) return `overfull in ${d}`;
  }
  for (const [cap, most] of sharedCaps.entries()) {
    if (sum(contents, ({ item, count }) => (items[item].sharedCaps?.includes(cap) ? count : 0)) > most)
      return 'over a shared cap';
  }
  return contents.length === 0 ? 'empty' : undefined;
}

export function faultsOf(problem, solution) {
  const faults = solution.bins.flatMap((bin) => binFault(problem, bin) ?? []);
  const placed = problem.items.map(() => 0);
  for (const bin of solution.bins) for (const { item, count } of bin.contents) placed[item] += count;
  const left = problem.limits.map(
    (limit, l) => limit - sum(solution.bins, (bin) => problem.binTypes[bin.binType].limitUse[l]),
  );
  if (left.some((rest) => rest < 0)) faults.push('over a limit');
  for (const [item, { count, binTypes }] of problem.items.entries()) {
    const unplaced = solution.unplaced[item];
    if (unplaced < 0 || placed[item] + unplaced !== count) faults.push(`item ${item} is miscounted`);
    const buyable = (binType) =>
      problem.binTypes[binType].limitUse.every((use, l) => use <= left[l]) &&
      !binFault(problem, { binType, contents: [{ item, count: 1 }] });
    if (unplaced > 0 && binTypes.some(buyable)) faults.push(`item ${item} could have had a bin`);
  }
  return faults;
}

function takesOneMore(problem, { binType, contents }, item) {
  const count = 1 + (contents.find((entry) => entry.item === item)?.count ?? 0);
  return !binFault(problem, {
    binType,
    contents: [...contents.filter((entry) => entry.item !== item), { item, count }],
  });
}

/** Items whose replicas all share one bin, though another bin has room for one of them. */
export function unspreadItems(problem, { bins }) {
  return [...problem.items.keys()].filter((item) => {
    const homes = bins.filter((bin) => bin.contents.some((entry) => entry.item === item));
    if (homes.length !== 1 || homes[0].contents.find((entry) => entry.item === item).count < 2) return false;
    return bins.some((bin) => bin !== homes[0] && takesOneMore(problem, bin, item));
  });
}

/** Unplaced pods for each priority, highest first. */
export function unplacedByPriority({ items }, unplaced) {
  const priorities = [...new Set(items.map((item) => item.priority))].sort((a, b) => b - a);
  return priorities.map((priority) =>
    sum([...items.entries()], ([i, item]) => (item.priority === priority ? unplaced[i] : 0)),
  );
}

/** Tries every pod in every open bin, in a new bin of every type, and nowhere. */
export function bruteForce(problem) {
  const pods = problem.items.flatMap(({ count }, item) => Array(count).fill(item));
  let best: number[] | undefined;
  const visit = (at, bins, unplaced, limits) => {
    const score = [...unplacedByPriority(problem, unplaced), priceOf(problem, { bins })];
    if (best && !((score.map((part, k) => part - best[k]).find(Boolean) ?? 0) < 0)) return;
    if (at === pods.length) {
      best = score;
      return;
    }
    const item = pods[at];
    for (const [b, bin] of bins.entries()) {
      if (!takesOneMore(problem, bin, item)) continue;
      const count = 1 + (bin.contents.find((entry) => entry.item === item)?.count ?? 0);
      const contents = [...bin.contents.filter((entry) => entry.item !== item), { item, count }];
      visit(at + 1, bins.with(b, { ...bin, contents }), unplaced, limits);
    }
    for (const [binType, { limitUse }] of problem.binTypes.entries()) {
      const bin = { binType, contents: [{ item, count: 1 }] };
      const rest = limits.map((left, l) => left - limitUse[l]);
      if (!binFault(problem, bin) && rest.every((left) => left >= 0)) visit(at + 1, [...bins, bin], unplaced, rest);
    }
    visit(at + 1, bins, unplaced.with(item, unplaced[item] + 1), limits);
  };
  visit(
    0,
    [],
    problem.items.map(() => 0),
    problem.limits,
  );
  return { unplacedByPriority: best.slice(0, -1), price: best.at(-1) };
}
