import { CRDS, type Kind } from '../../../functions/adapters/kube/kinds.ts';
import type { Condition, KubeObject } from '../../../shared/model/kube.ts';
import type { Resource, Strategy } from '../storage/resource.ts';
import { type Schema, schemaStrategy } from './schema.ts';

export const CLEANUP_FINALIZER = 'customresourcecleanup.apiextensions.k8s.io';

interface Version {
  name: string;
  storage?: boolean;
  schema?: { openAPIV3Schema?: Schema };
  subresources?: { status?: object };
  selectableFields?: { jsonPath: string }[];
}

export interface Definition extends KubeObject {
  spec: { group: string; scope: string; names: { kind: string; plural: string }; versions: Version[] };
  status?: { conditions?: Condition[]; acceptedNames?: object; storedVersions?: string[] };
}

export const DEFINITIONS = CRDS as Kind<Definition>;

export const definitionStrategy: Strategy<Definition> = {
  problems({ metadata, spec }): string[] {
    const problems: string[] = [];
    if (metadata.name !== `${spec.names.plural}.${spec.group}`)
      problems.push('metadata.name: must be spec.names.plural+"."+spec.group');
    if (spec.versions.filter(({ storage }) => storage).length !== 1)
      problems.push('spec.versions: must have exactly one version marked as storage version');
    if (spec.versions.some(({ schema }) => !schema?.openAPIV3Schema))
      problems.push('spec.versions: schemas are required');
    return problems;
  },
  markDeleting: ({ metadata, ...definition }) => ({
    ...definition,
    metadata: { ...metadata, finalizers: [...(metadata.finalizers ?? []), CLEANUP_FINALIZER] },
  }),
};

/** Only the storage version is served. */
export function resourceOf({ metadata, spec }: Definition): Resource {
  const version = spec.versions.find(({ storage }) => storage);
  return {
    apiVersion: `${spec.group}/${version?.name}`,
    kind: spec.names.kind,
    plural: spec.names.plural,
    namespaced: spec.scope === 'Namespaced',
    isCustom: true,
    isTerminating: metadata.deletionTimestamp !== undefined,
    hasGeneration: true,
    hasStatus: version?.subresources?.status !== undefined,
    fields: version?.selectableFields?.map(({ jsonPath }) => jsonPath.slice(1)),
    strategy: schemaStrategy(version?.schema?.openAPIV3Schema ?? {}),
  };
}
