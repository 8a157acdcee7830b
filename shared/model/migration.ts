// The marks that `dovetail migrate` puts on nodes that are not ours.
import type { Node } from './kube.ts';

/** An RFC 3339 deadline, so that a command which dies leaves no demand behind. */
export const LEAVING_UNTIL = 'dovetail/leaving-until';

/** The planner makes room for such a node's pods, and does nothing to the node. */
export function isBeingMigrated(node: Node | undefined, nowMs: number): boolean {
  return Date.parse(node?.metadata.annotations?.[LEAVING_UNTIL] ?? '') > nowMs;
}
