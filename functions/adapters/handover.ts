import { type Handover, handoverSchema } from '../../shared/handover/record.ts';
import { isOurs } from '../../shared/model/claim-records.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import type { ConfigMap, Lease } from '../../shared/model/kube.ts';
import { NAMESPACE } from '../../shared/model/names.ts';
import type { Ports } from '../ports.ts';
import type { KubeClient } from './kube/client.ts';
import { OBSERVE_SETTING } from './kube/heartbeat.ts';
import { CONFIG_MAPS, LEASES } from './kube/kinds.ts';
import { isLeaseLive } from './kube/lease.ts';
import { checkRecord } from './stored-record.ts';

export const KARPENTER_LEASE = 'karpenter-leader-election';

/** The handover is not part of the ledger, so that deleting the ledger cannot undo it. */
const RECORD = { name: 'handover', namespace: NAMESPACE };
const FORMAT = {
  schema: handoverSchema,
  place: `ConfigMap ${NAMESPACE}/${RECORD.name}`,
  root: 'data',
  fix: 'Undo any edit to it, or deploy the release that wrote it',
};

/** Why Dovetail may only watch. */
export interface Observing {
  cause: 'setting' | 'karpenter' | 'handover';
  reason: string;
  /** Karpenter has run since the cluster was adopted. That raises an alarm, even if it has no claims. */
  isContested?: boolean;
}

export interface HandoverStatus {
  handover?: Handover;
  isKarpenterLive: boolean;
  /** When Karpenter last renewed or gave up its Lease, or "". */
  leaseRenewedAt: string;
}

/** Gives undefined when Dovetail may act. A caller that has the claims at hand passes them. */
export async function whyObserving(
  ports: Pick<Ports, 'settings' | 'clock'>,
  kube: KubeClient,
  claims: readonly NodeClaim[] = [],
): Promise<Observing | undefined> {
  if (ports.settings.policy.mode === 'observe') return { cause: 'setting', reason: OBSERVE_SETTING };
  const status = await readHandoverStatus(kube, ports.clock.now());
  const state = status.handover?.state;
  // The run is recorded, so that neither scaling Karpenter to zero nor deleting its Lease lets Dovetail act.
  if (hasKarpenterRun(status) && state !== 'karpenter' && state !== 'returned')
    await changeHandover(kube, (current) =>
      current?.state === state && current?.leaseRenewedAt === status.handover?.leaseRenewedAt
        ? { state: 'karpenter' }
        : undefined,
    );
  return reasonToObserve(status) ?? whyKarpentersClaims(claims);
}

export function reasonToObserve(status: HandoverStatus): Observing | undefined {
  const { handover, isKarpenterLive } = status;
  if (handover?.state === 'returned')
    return { cause: 'handover', reason: 'the cluster was handed back to Karpenter; "dovetail adopt" takes it again' };
  if (handover?.state === 'karpenter' || hasKarpenterRun(status)) {
    const reason = isKarpenterLive
      ? 'Karpenter is running in this cluster'
      : 'Karpenter has run in this cluster, and stopping it is not consent; "dovetail adopt" previews the handover';
    return { cause: 'karpenter', reason, isContested: handover?.leaseRenewedAt !== undefined };
  }
  return handover?.state === 'adopting'
    ? { cause: 'handover', reason: 'an adoption is unfinished; "dovetail adopt --apply" resumes it' }
    : undefined;
}

/** A Lease renewed since the adoption also reveals a run so short that no function saw it. */
function hasKarpenterRun({ handover, isKarpenterLive, leaseRenewedAt }: HandoverStatus): boolean {
  return isKarpenterLive || (handover?.leaseRenewedAt !== undefined && leaseRenewedAt > handover.leaseRenewedAt);
}

/** People scale Karpenter to zero in an emergency, so that alone does not hand its claims over. */
export function whyKarpentersClaims(claims: readonly NodeClaim[]): Observing | undefined {
  const theirs = claims.find(
    (claim) => !isOurs(claim) && claim.spec.nodeClassRef.kind === 'EC2NodeClass' && claim.status?.providerID,
  );
  return (
    theirs && {
      cause: 'karpenter',
      reason: `NodeClaim ${theirs.metadata.name} is Karpenter's; "dovetail adopt" previews the handover`,
    }
  );
}

export async function readHandoverStatus(kube: KubeClient, nowMs: number): Promise<HandoverStatus> {
  const [leases, stored] = await Promise.all([karpenterLeases(kube), kube.get(CONFIG_MAPS, RECORD)]);
  return {
    handover: stored && decode(stored),
    isKarpenterLive: leases.some((lease) => isLeaseLive(lease, nowMs)),
    // These times are UTC and of one length, so they sort as text.
    leaseRenewedAt:
      leases
        .map(({ spec }) => spec?.renewTime ?? '')
        .sort()
        .at(-1) ?? '',
  };
}

export function karpenterLeases(kube: KubeClient): Promise<Lease[]> {
  return kube.list(LEASES, { fieldSelector: `metadata.name=${KARPENTER_LEASE}` });
}

/** A planner asks this after reading the ledger. A hand-back raises the epoch, so a plan that missed it cannot commit. */
export async function isHandingBack(kube: KubeClient): Promise<boolean> {
  const stored = await kube.get(CONFIG_MAPS, RECORD);
  return stored !== undefined && decode(stored).state === 'returning';
}

/** Compare-and-swap: `change` returns undefined to leave the record. Gives the record as it then is. */
export async function changeHandover(
  kube: KubeClient,
  change: (current: Handover | undefined) => Omit<Handover, 'version'> | undefined,
): Promise<Handover | undefined> {
  let stored = await kube.get(CONFIG_MAPS, RECORD);
  if (!stored) {
    const first = change(undefined);
    if (!first) return undefined;
    const created = await kube.create(CONFIG_MAPS, { metadata: RECORD, data: { version: '1', ...first } });
    if (created) return decode(created);
    stored = await kube.get(CONFIG_MAPS, RECORD);
  }
  const updated =
    stored &&
    (await kube.update(CONFIG_MAPS, stored, (current) => {
      const data = change(decode(current));
      return data && { data };
    }));
  return updated && decode(updated);
}

function decode({ data }: ConfigMap): Handover {
  return checkRecord(FORMAT, data);
}
