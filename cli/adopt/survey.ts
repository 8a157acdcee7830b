import { type HandoverStatus, readHandoverStatus } from '../../functions/adapters/handover.ts';
import { CRDS, type Kind } from '../../functions/adapters/kube/kinds.ts';
import type { Instances } from '../../shared/handover/adoption.ts';
import type { Assessment } from '../../shared/handover/common.ts';
import { CRD_NAMES, mayChangeHands, OPTIONAL_CRDS, type StoredCrd } from '../../shared/handover/crds.ts';
import type { ClaimedMachine } from '../../shared/handover/karpenter.ts';
import { instanceIdOf, providerIdOf } from '../../shared/model/claim-records.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { type Adopter, readPoolInstances } from './instances.ts';
import { isPlannerAlive, readSnapshot } from './ports.ts';

export const STORED_CRDS: Kind<StoredCrd> = CRDS;

export interface Survey {
  standing: HandoverStatus;
  snapshot: Snapshot;
  instances: Instances;
  crds: StoredCrd[];
  isPlannerAlive: boolean;
}

export interface HandoverReport extends Assessment {
  to: 'dovetail' | 'karpenter';
  /** `unchanged` means that the cluster was adopted already. */
  outcome: 'preview' | 'refused' | 'done' | 'unchanged';
  nodeClaims: { name: string; nodePool?: string; node?: string; instance?: string }[];
  nodePools: string[];
  crds: string[];
}

/** Karpenter's Lease is read first, so that a later renewal reveals any change that Karpenter makes after the read. */
export async function survey(adopter: Adopter): Promise<Survey> {
  const standing = await readHandoverStatus(adopter.kube, adopter.clock.now());
  const snapshot = await readSnapshot(adopter);
  const names = [...CRD_NAMES, ...OPTIONAL_CRDS.keys()];
  const crds = await Promise.all(names.map((name) => adopter.kube.get(STORED_CRDS, { name })));
  return {
    standing,
    snapshot,
    instances: await readPoolInstances(adopter),
    crds: crds.filter((crd) => crd !== undefined).filter(mayChangeHands),
    isPlannerAlive: await isPlannerAlive(adopter),
  };
}

export function claimRow({ claim, node, poolName }: ClaimedMachine): HandoverReport['nodeClaims'][number] {
  const instance = instanceIdOf(providerIdOf(claim));
  return { name: claim.metadata.name, nodePool: poolName, node: node?.metadata.name, instance };
}
