// Anyone with a namespace may make CapacityBuffers, so what they can cost a plan is bounded.

import { compareText } from '../../model/hash.ts';
import type { CapacityBuffer } from '../../model/karpenter.ts';
import { isDeleting, keyOf } from '../../model/pods.ts';

/** Every plan, and every move that the search simulates, packs them all again. */
export const MOST_BUFFER_PODS = { each: 1000, all: 5000 };
/** Each costs every reading of the cluster a request. */
export const MOST_BUFFERS = 1000;

/** Oldest first, so that a new buffer never takes another's share of these limits. */
export function oldestFirst(buffers: readonly CapacityBuffer[]): CapacityBuffer[] {
  const age = (buffer: CapacityBuffer): string => `${buffer.metadata.creationTimestamp ?? '~'} ${keyOf(buffer)}`;
  return buffers.filter((buffer) => !isDeleting(buffer)).sort((a, b) => compareText(age(a), age(b)));
}
