// Which sets of nodes a consolidation search tries, and in what order.
import { chunks } from '../model/collections.ts';
import type { Candidate } from '../snapshot/candidates.ts';

const LARGEST_MOVE = 16;
const LEADERS = 5;
/** The trials of a stretch's first round and of all its rounds, and the nodes in them. */
export const OPENING = { trials: 12, nodes: 56 };
export const STRETCH = { trials: 26, nodes: 79 };

export type Round = Candidate[][];

export interface Sieve {
  mayTake(candidate: Candidate): boolean;
  mightPay(candidates: readonly Candidate[]): boolean;
}

/**
 * The ranking is cut into stretches. Every pass opens with the top one's first round. When it cannot get through all
 * of them, it goes on from where the last minute's pass was sure to end. Guards are asked only as far as needed.
 */
export function* roundsOf(
  ranked: readonly Candidate[],
  sieve: Sieve,
  { minute, stretchesPerPass }: { minute: number; stretchesPerPass: number },
): Generator<Round> {
  const top: Candidate[] = [];
  let next = 0;
  for (let candidate = ranked[0]; candidate && top.length < LARGEST_MOVE; candidate = ranked[++next])
    if (sieve.mayTake(candidate)) top.push(candidate);
  // A trial gives a more exact reason, which the most wasteful nodes are owed.
  const [opening = [], ...restOfTop] = [...roundsIn(top), pairsIn(top)].map((round) =>
    round.filter((set) => set.length === 1 || sieve.mightPay(set)),
  );
  yield opening;

  const others = chunks(ranked.slice(next).filter(sieve.mayTake), LARGEST_MOVE)
    .map((stretch) => roundsIn(stretch).map((round) => round.filter(sieve.mightPay)))
    .filter((rounds) => rounds.some((round) => round.length > 0));
  const stretches = [restOfTop, ...others];
  const turn = stretches.length > stretchesPerPass ? (minute * stretchesPerPass) % stretches.length : 0;
  yield* [...stretches.slice(turn), ...stretches.slice(0, turn)].flat();
}

/** Its first nodes alone, and together in ever larger sets. Then each node alone, and in fours. */
function roundsIn(stretch: readonly Candidate[]): Round[] {
  const heads = [2, 3, 4, 6, 8, 12, LARGEST_MOVE].map((size) => stretch.slice(0, size));
  return [
    [...chunks(stretch.slice(0, LEADERS), 1), ...heads],
    [...chunks(stretch, 1), ...chunks(stretch, 4)],
  ];
}

/** These cover a small cluster completely. */
function pairsIn(stretch: readonly Candidate[]): Round {
  const leaders = stretch.slice(0, LEADERS);
  return leaders.flatMap((first, index) => leaders.slice(index + 1).map((second) => [first, second]));
}
