// A CRD changes owner by its labels and annotations alone. Its schema stays until the stack is next deployed.

import * as z from 'zod/mini';
import { INSTALLED_BY_US } from '../model/crds.ts';
import type { KubeObject } from '../model/kube.ts';
import { parseRecord } from '../model/stored.ts';
import type { MetadataPatch } from './common.ts';

export const CRD_NAMES = ['nodeclaims.karpenter.sh', 'nodepools.karpenter.sh', 'ec2nodeclasses.karpenter.k8s.aws'];
/** A cluster may lack these. By name, the version that Dovetail reads. */
export const OPTIONAL_CRDS: ReadonlyMap<string, string> = new Map([
  ['nodeoverlays.karpenter.sh', 'v1alpha1'],
  ['capacitybuffers.autoscaling.x-k8s.io', 'v1beta1'],
]);

const MANAGED_BY = 'app.kubernetes.io/managed-by' satisfies keyof typeof INSTALLED_BY_US;
/** The installer leaves a CRD alone while it has this. */
const GENERATOR = 'controller-gen.kubebuilder.io/version';
/** What adoption overwrote. */
const FORMER = 'dovetail/adopted-from';
/** Deleting a CRD deletes every claim, so whatever installed it is asked not to. This stays after handing back. */
const KEEP = { 'helm.sh/resource-policy': 'keep' };

export interface StoredCrd extends KubeObject {
  spec?: { versions?: { name: string }[]; conversion?: { strategy?: string } };
  status?: { storedVersions?: string[] };
}

const formerSchema = z.object({
  managedBy: z.optional(z.string()),
  generator: z.optional(z.string()),
  generation: z.optional(z.number()),
});
type Former = z.infer<typeof formerSchema>;

function formerOf({ metadata }: KubeObject): Former | undefined {
  return parseRecord(formerSchema, metadata.annotations?.[FORMER]);
}

export function isOurCrd({ metadata }: KubeObject): boolean {
  return metadata.labels?.[MANAGED_BY] === INSTALLED_BY_US[MANAGED_BY] && !metadata.annotations?.[GENERATOR];
}

export function crdAdoption(crd: KubeObject): MetadataPatch | undefined {
  if (isOurCrd(crd)) return undefined;
  const { labels, annotations, generation } = crd.metadata;
  const managedBy =
    labels?.[MANAGED_BY] === INSTALLED_BY_US[MANAGED_BY] ? formerOf(crd)?.managedBy : labels?.[MANAGED_BY];
  const former: Former = { managedBy, generator: annotations?.[GENERATOR], generation };
  return {
    metadata: {
      labels: INSTALLED_BY_US,
      annotations: { ...KEEP, [GENERATOR]: null, [FORMER]: JSON.stringify(former) },
    },
  };
}

export function crdReturn(crd: KubeObject): MetadataPatch | undefined {
  const former = formerOf(crd);
  if (!former && !isOurCrd(crd)) return undefined;
  const generator = crd.metadata.annotations?.[GENERATOR] ?? former?.generator ?? null;
  return {
    metadata: {
      labels: { [MANAGED_BY]: former?.managedBy ?? null },
      annotations: { [GENERATOR]: generator, [FORMER]: null },
    },
  };
}

export function hasOurSchema(crd: KubeObject): boolean {
  return isOurCrd(crd) && formerOf(crd)?.generation !== crd.metadata.generation;
}

/** An optional CRD with other versions is another program's, such as Cluster Autoscaler's, and stays so. */
export function mayChangeHands({ metadata, spec, status }: StoredCrd): boolean {
  const ours = OPTIONAL_CRDS.get(metadata.name);
  const versions = [...(spec?.versions ?? []).map(({ name }) => name), ...(status?.storedVersions ?? [])];
  return ours === undefined || versions.every((name) => name === ours);
}

export function crdBlocker({ metadata, spec, status }: StoredCrd): string | undefined {
  if (OPTIONAL_CRDS.has(metadata.name)) return undefined;
  const isConverted = spec?.conversion?.strategy === 'Webhook' || status?.storedVersions?.some((name) => name !== 'v1');
  return isConverted
    ? `CRD ${metadata.name} still needs Karpenter's conversion webhook, or stores a version before v1; upgrade Karpenter to 1.1 or later first`
    : undefined;
}
