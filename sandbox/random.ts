/** Gives numbers in [0, 1). */
export type Random = () => number;

/** Each part draws from a stream of its own, so that one more draw in one part does not reshuffle the others. */
export function seededRandom(seed: number, stream = ''): Random {
  let state = 0;
  for (const character of `${seed}/${stream}`) state = mix(state + character.charCodeAt(0));
  return () => {
    state = (state + 0x9e3779b9) >>> 0;
    return mix(state) / 2 ** 32;
  };
}

/** MurmurHash3's finaliser. */
function mix(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

export function between(random: Random, [least, most]: readonly [number, number]): number {
  return Math.round(least + random() * (most - least));
}

export type SecondsRange = readonly [minSeconds: number, maxSeconds: number];

export function drawMs(random: Random, [min, max]: SecondsRange): number {
  return Math.round(1000 * (min + random() * (max - min)));
}

export function randomId(random: Random): string {
  const digits = (count: number): string => randomHex(random, count);
  return `${digits(8)}-${digits(4)}-4${digits(3)}-8${digits(3)}-${digits(4)}${digits(8)}`;
}

export function randomHex(random: Random, digits: number): string {
  return Math.floor(random() * 16 ** digits)
    .toString(16)
    .padStart(digits, '0');
}
