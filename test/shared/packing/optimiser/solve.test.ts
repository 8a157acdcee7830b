import { describe, expect, it } from 'vitest';
import { lowerBound } from '../../../../shared/packing/optimiser/lower-bound.ts';
import { solve } from '../../../../shared/packing/optimiser/solve.ts';
import { bruteForce, faultsOf, priceOf, unplacedByPriority, unspreadItems } from './check.ts';
import { generate, seeded } from './generate.ts';

const seeds = (count) => [...Array(count).keys()];

function problemOf(items, binTypes, rest = {}) {
  return {
    items: items.map((item) => ({ priority: 0, binTypes: [...binTypes.keys()], ...item })),
    binTypes: binTypes.map((type) => ({ limitUse: [], ...type })),
    sharedCaps: [],
    limits: [],
    effort: 1,
    ...rest,
  };
}

const typesBought = (problem) =>
  solve(problem)
    .bins.map((bin) => bin.binType)
    .sort();

describe('generated problems', () => {
  const families = [
    { name: 'a few dozen pods', runs: 40, items: 8, replicas: 8, types: 12, effort: 0.3 },
    { name: 'few items with many pods', runs: 8, items: 10, replicas: 300, types: 30, effort: 0.05 },
    { name: 'many items in three zones', runs: 3, items: 250, replicas: 6, types: 30, zones: 3, effort: 0.1 },
    { name: 'no effort at all', runs: 20, items: 20, replicas: 20, types: 20, zones: 3, effort: 0 },
  ];

  it.each(families)('$name: valid, spread, and never under the bound', ({ runs, ...options }) => {
    for (const seed of seeds(runs)) {
      const problem = generate(seed, options);
      const solution = solve(problem);
      expect(faultsOf(problem, solution), `seed ${seed}`).toEqual([]);
      expect(unspreadItems(problem, solution), `seed ${seed}`).toEqual([]);
      expect(lowerBound(problem), `seed ${seed}`).toBeLessThanOrEqual(priceOf(problem, solution));
    }
  });

  it.each(families)('$name: valid under limits', ({ runs, ...options }) => {
    for (const seed of seeds(runs)) {
      const problem = generate(seed, { ...options, limited: true });
      expect(faultsOf(problem, solve(problem)), `seed ${seed}`).toEqual([]);
    }
  });

  it.each([false, true])('tiny ones match brute force (limits: %s)', (limited) => {
    for (const seed of seeds(150)) {
      const problem = generate(seed, { items: 2 + (seed % 2), replicas: 2, types: 4, limited });
      const solution = solve(problem);
      const best = bruteForce(problem);
      expect(faultsOf(problem, solution), `seed ${seed}`).toEqual([]);
      expect(unplacedByPriority(problem, solution.unplaced), `seed ${seed}`).toEqual(best.unplacedByPriority);
      expect(priceOf(problem, solution), `seed ${seed}`).toBeLessThanOrEqual(best.price * 1.005);
      if (!limited) expect(lowerBound(problem), `seed ${seed}`).toBeCloseTo(best.price, 6);
    }
  });

  it('comes close to a planted optimum, which the bound does not pass', () => {
    for (const seed of seeds(6)) {
      const random = seeded(seed);
      // Each of four loads fills a bin exactly, and no bin is cheaper by the unit.
      const items = seeds(4).flatMap(() => {
        const [a, b, c, d] = seeds(4).map(() => random.between(150, 400));
        return [
          [a, b],
          [c, d],
          [1000 - a - c, 1000 - b - d],
        ].map((size) => ({ size, count: 25 }));
      });
      const problem = problemOf(items, [
        { price: 1, capacity: [1000, 1000] },
        { price: 0.7, capacity: [600, 600] },
      ]);
      expect(priceOf(problem, solve(problem))).toBeLessThanOrEqual(101);
      expect(lowerBound(problem)).toBeLessThanOrEqual(100);
      expect(lowerBound(problem)).toBeGreaterThan(99.9);
    }
  });

  it('packs 100,000 pods of 1,000 items validly', () => {
    const problem = generate(1, { items: 1000, replicas: 200, types: 100, zones: 3, effort: 0.2 });
    expect(faultsOf(problem, solve(problem))).toEqual([]);
  });

  it('gives the same solution again, and leaves the problem as it was', () => {
    const options = { items: 30, replicas: 20, types: 20, zones: 3, limited: true, effort: 0.2 };
    const problem = generate(7, options);
    expect(solve(problem)).toEqual(solve(problem));
    expect(problem).toEqual(generate(7, options));
  });
});

describe('choice of bins', () => {
  const sizes = (smallPrice) => [
    { price: smallPrice, capacity: [8] },
    { price: 2, capacity: [16] },
  ];

  it.each([16, 4000])('prefers smaller bins only at a near-equal price (%i pods)', (count) => {
    expect(new Set(typesBought(problemOf([{ count, size: [1] }], sizes(1.002))))).toEqual(new Set([0]));
    expect(new Set(typesBought(problemOf([{ count, size: [1] }], sizes(1.004))))).toEqual(new Set([1]));
  });

  it('keeps a dearer type for the pods that may use no other', () => {
    const items = [
      { count: 1, size: [1] },
      { count: 1, size: [1], binTypes: [1] },
    ];
    expect(typesBought(problemOf(items, sizes(1)))).toEqual([1]);
  });

  it.each([3, 3000])('fills free bins, bins without bounds, and takes pods of no size (%i of each)', (count) => {
    const problem = problemOf(
      [
        { count, size: [1, 5] },
        { count, size: [0, 0] },
        { count: 0, size: [1, 1] },
      ],
      [
        { price: 0, capacity: [count / 3, Infinity] },
        { price: 1, capacity: [count, 5] },
      ],
    );
    expect(faultsOf(problem, solve(problem))).toEqual([]);
    expect(typesBought(problem)).toEqual([0, 0, 0]);
    expect(lowerBound(problem)).toBe(0);
  });

  it('leaves out only the pods that nothing fits', () => {
    const items = [
      { count: 2, size: [17] },
      { count: 3, size: [1], binTypes: [] },
      { count: 4, size: [1] },
    ];
    expect(solve(problemOf(items, sizes(1))).unplaced).toEqual([2, 3, 0]);
    expect(solve(problemOf([], []))).toEqual({ bins: [], unplaced: [] });
  });
});

describe('limits', () => {
  const types = [
    { price: 1, capacity: [10], limitUse: [10] },
    { price: 5, capacity: [40], limitUse: [40] },
  ];

  it('serves priorities in turn, and within one the most pods', () => {
    const items = [
      { count: 500, size: [1], priority: 0 },
      { count: 100, size: [5], priority: 1 },
      { count: 100, size: [2], priority: 1 },
      { count: 50, size: [10], priority: 2 },
    ];
    expect(solve(problemOf(items, types, { limits: [800] })).unplaced).toEqual([500, 80, 0, 0]);
  });

  it('lets a lower priority use what a higher one cannot', () => {
    const items = [
      { count: 100, size: [40], priority: 1 },
      { count: 100, size: [1], priority: 0 },
    ];
    expect(solve(problemOf(items, types, { limits: [430] })).unplaced).toEqual([90, 70]);
  });

  it('buys dearer, larger bins to stay under a count of bins, and no more of them than it must', () => {
    const counted = types.map((type) => ({ ...type, limitUse: [1] }));
    const problem = problemOf(
      [
        { count: 500, size: [1] },
        { count: 250, size: [2] },
      ],
      counted,
      { limits: [70] },
    );
    expect(solve(problem).unplaced).toEqual([0, 0]);
    expect(priceOf(problem, solve(problem))).toBe(60 * 1 + 10 * 5);
  });

  it('keeps a limited type for the pods that have no other', () => {
    const pools = [types[0], { price: 2, capacity: [10], limitUse: [0] }];
    const items = [
      { count: 1000, size: [1], priority: 1 },
      { count: 200, size: [2], binTypes: [0] },
    ];
    const problem = problemOf(items, pools, { limits: [500] });
    expect(solve(problem).unplaced).toEqual([0, 0]);
    expect(priceOf(problem, solve(problem))).toBe(50 * 1 + 90 * 2);
  });

  it('takes a limit that is overdrawn as closed only to the types that use it', () => {
    const pools = [types[0], { price: 2, capacity: [10], limitUse: [0] }];
    expect(typesBought(problemOf([{ count: 1, size: [1] }], pools, { limits: [-5] }))).toEqual([1]);
  });
});

describe('spreading', () => {
  const countsOf = (items, capacity) =>
    solve(problemOf(items, [{ price: 1, capacity }])).bins.map((bin) => bin.contents.map((entry) => entry.count));

  it('deals equal items evenly', () => {
    expect(countsOf(Array(3).fill({ count: 6, size: [1] }), [6])).toEqual(Array(3).fill([2, 2, 2]));
  });

  it('evens out a part-filled fleet', () => {
    expect(countsOf([{ count: 12, size: [1] }], [10])).toEqual([[6], [6]]);
  });

  it('trades one replica for pods of several items', () => {
    const others = [3, 2, 4, 1].map((size) => ({ count: 1, size: [size] }));
    for (const at of seeds(5)) {
      const problem = problemOf(others.toSpliced(at, 0, { count: 2, size: [5] }), [{ price: 1, capacity: [10] }]);
      const replicas = solve(problem).bins.map((bin) => bin.contents.find(({ item }) => item === at)?.count);
      expect(replicas).toEqual([1, 1]);
    }
  });

  it('swaps when every bin is full', () => {
    expect(
      countsOf(
        [
          { count: 2, size: [6] },
          { count: 4, size: [3] },
        ],
        [12],
      ),
    ).toEqual([
      [1, 2],
      [1, 2],
    ]);
  });
});

describe('the lower bound', () => {
  it('counts the room that large pods must waste', () => {
    const problem = problemOf(
      [
        { count: 900, size: [6] },
        { count: 900, size: [7] },
      ],
      [{ price: 1, capacity: [10] }],
    );
    expect(lowerBound(problem)).toBeGreaterThan(1795);
    expect(lowerBound(problem)).toBeLessThanOrEqual(1800);
  });

  it('counts a bin for each pod that must be alone', () => {
    const problem = problemOf([{ count: 5000, size: [1], maxPerBin: 1 }], [{ price: 1, capacity: [10] }]);
    expect(lowerBound(problem)).toBeCloseTo(5000, 3);
  });
});
