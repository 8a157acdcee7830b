import { densityOf } from '../catalog/density.ts';
import { familyNameOf } from '../catalog/families.ts';
import { parseDurationMs } from '../model/duration.ts';
import { hashOf } from '../model/hash.ts';
import type { Taint } from '../model/kube.ts';
import type { EC2NodeClass } from '../model/node-class.ts';
import type { Pool } from './types.ts';

/**
 * A hash for each field that a node cannot follow without being replaced. Only the fields that a claim recorded are
 * ever compared, so a release that adds one drifts nothing. For the same reason no field's form here may change.
 */
export interface Fingerprint {
  version: 1;
  fields: Record<string, string>;
  /** Karpenter's verdict on an adopted claim, which our hashes cannot repeat. */
  inherited?: { reason: string; message: string };
}

/** Selector terms are left out: what they resolve to is compared instead. */
const CLASS_FIELDS = [
  'role',
  'instanceProfile',
  'kubelet',
  'userData',
  'blockDeviceMappings',
  'instanceStorePolicy',
  'metadataOptions',
  'associatePublicIPAddress',
  'detailedMonitoring',
  'tags',
  'networkInterfaces',
  'connectionTracking',
  'cpuOptions',
  'context',
] as const;

export function fingerprintOf({ object, nodeClass }: Pool): Fingerprint {
  const { metadata, spec } = object.spec.template;
  const values: Record<string, unknown> = {
    'NodePool labels': metadata?.labels ?? {},
    'NodePool annotations': metadata?.annotations ?? {},
    'NodePool nodeClassRef': spec.nodeClassRef.name,
    'NodePool taints': taintSet(spec.taints),
    'NodePool startupTaints': taintSet(spec.startupTaints),
    'NodePool expireAfter': parseDurationMs(spec.expireAfter ?? '720h'),
    'NodePool terminationGracePeriod': parseDurationMs(spec.terminationGracePeriod ?? 'Never'),
    ...(nodeClass && classValues(nodeClass)),
  };
  return {
    version: 1,
    fields: Object.fromEntries(Object.entries(values).map(([field, value]) => [field, hashOf(value)])),
  };
}

function classValues(nodeClass: EC2NodeClass): Record<string, unknown> {
  return {
    ...Object.fromEntries(CLASS_FIELDS.map((field) => [`EC2NodeClass ${field}`, nodeClass.spec[field]])),
    'EC2NodeClass amiFamily': familyNameOf(nodeClass.spec),
    'EC2NodeClass pod density': densityOf(nodeClass),
  };
}

function taintSet(taints: readonly Taint[] | undefined): string[] {
  return (taints ?? []).map(({ key, value, effect }) => `${key}=${value ?? ''}:${effect}`).sort();
}
