// Which of Karpenter and Dovetail may act on the cluster.
import * as z from 'zod/mini';
import type { Decision } from '../lifecycle/decide.ts';

export const handoverSchema = z.object({
  version: z.literal('1'),
  /**
   * - `karpenter`: it has been seen running, and nobody has said since that Dovetail may act.
   * - `adopting`, `adopted`: `dovetail adopt --apply` has begun, or finished.
   * - `returning`: Dovetail finishes what it has started, and starts nothing.
   * - `returned`: handed back.
   */
  state: z.enum(['karpenter', 'adopting', 'adopted', 'returning', 'returned']),
  /** The renewTime of Karpenter's Lease at adoption, or "" if it had none. Its absence means never adopted. */
  leaseRenewedAt: z.optional(z.string()),
});
export type Handover = z.infer<typeof handoverSchema>;

/** Lets a plan continue the moves and claims in flight, and add none. */
export function withoutNewWork(decision: Decision): Decision {
  return {
    ...decision,
    packing: { ...decision.packing, launches: [] },
    surplus: [],
    claims: [],
    admitted: [],
    refused: [],
  };
}
