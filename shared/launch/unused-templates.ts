import { launchRecordOf } from '../model/claim-records.ts';
import { MINUTE_MS } from '../model/duration.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import { LABEL } from '../model/names.ts';

export const TEMPLATE_PREFIX = 'dovetail/';

const IDLE_MS = 15 * MINUTE_MS;
/** A pool that never rests would otherwise keep every template that it has outgrown. */
const LONGEST_LIFE_MS = 24 * 60 * MINUTE_MS;

export interface StoredTemplate {
  name: string;
  poolName?: string;
  createdAtMs: number;
}

interface SavedRequest {
  LaunchTemplateConfigs?: { LaunchTemplateSpecification?: { LaunchTemplateName?: string } }[];
}

/** A running instance needs no template. A saved request does, since it must be replayed as it is. */
export function unusedTemplates(
  templates: readonly StoredTemplate[],
  claims: readonly NodeClaim[],
  nowMs: number,
): StoredTemplate[] {
  const inFlight = new Set(
    claims
      .flatMap((claim) => launchRecordOf<SavedRequest>(claim).request?.LaunchTemplateConfigs ?? [])
      .map((config) => config.LaunchTemplateSpecification?.LaunchTemplateName),
  );
  const busyPools = new Set(
    claims
      .filter(({ metadata }) => nowMs - Date.parse(metadata.creationTimestamp ?? '') < IDLE_MS)
      .map(({ metadata }) => metadata.labels?.[LABEL.nodePool]),
  );
  return templates.filter(
    ({ name, poolName, createdAtMs }) =>
      !inFlight.has(name) && nowMs - createdAtMs > (busyPools.has(poolName) ? LONGEST_LIFE_MS : IDLE_MS),
  );
}
