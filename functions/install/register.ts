// The installations that stand in a cluster. CloudFormation sends the same Delete for a teardown, for the old half of
// a replacement and for a rollback, and only this list tells them apart.

import type { ConfigMap } from '../../shared/model/kube.ts';
import { NAMESPACE } from '../../shared/model/names.ts';
import { parseJson } from '../../shared/model/stored.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import { CONFIG_MAPS } from '../adapters/kube/kinds.ts';

export interface Installation {
  /** The custom resource's physical ID. */
  id: string;
  stackId: string;
  /** From here on, what `dovetail doctor` holds manifests against. */
  nodeRoles: string[];
  ebsKeyArns: string[];
  ssmParameters: string[];
  functionSubnetIds: string[];
}

const REF = { name: 'installations', namespace: NAMESPACE };
const KEY = 'installations.json';

/** Oldest first. */
export async function readInstallations(kube: KubeClient): Promise<Installation[]> {
  const stored = await kube.get(CONFIG_MAPS, REF);
  return stored ? decode(stored) : [];
}

/** Two stacks for one cluster clash in their names, so one that gets as far as an update knows any other to be gone. */
export function enrol(kube: KubeClient, own: Installation, isUpdate: boolean): Promise<void> {
  const stays = ({ id, stackId }: Installation): boolean => id !== own.id && (!isUpdate || stackId === own.stackId);
  return rewrite(kube, (all) => [...all.filter(stays), own]);
}

export function strikeOut(kube: KubeClient, id: string): Promise<void> {
  return rewrite(kube, (all) => all.filter((installation) => installation.id !== id));
}

async function rewrite(kube: KubeClient, change: (all: Installation[]) => Installation[]): Promise<void> {
  const stored =
    (await kube.create(CONFIG_MAPS, { metadata: REF, data: encode([]) })) ?? (await kube.get(CONFIG_MAPS, REF));
  const written = stored && (await kube.update(CONFIG_MAPS, stored, (now) => ({ data: encode(change(decode(now))) })));
  if (!written) throw new Error(`ConfigMap ${NAMESPACE}/${REF.name} was deleted during a write; deploy again`);
}

function encode(installations: Installation[]): Record<string, string> {
  return { [KEY]: JSON.stringify({ version: 1, installations }) };
}

function decode(stored: ConfigMap): Installation[] {
  const record = parseJson(stored.data?.[KEY] ?? '') as { version?: number; installations?: unknown } | undefined;
  if (record?.version === 1 && Array.isArray(record.installations)) return record.installations;
  throw new Error(
    `ConfigMap ${NAMESPACE}/${REF.name} is not a version 1 record. Deploy the release that wrote it, or delete it`,
  );
}
