import { launchRecordOf } from '../model/claim-records.ts';
import { MINUTE_MS } from '../model/duration.ts';
import type { NodeClaim } from '../model/karpenter.ts';
import { LABEL } from '../model/names.ts';
import { createdAtMs } from '../model/pods.ts';

export const TEMPLATE_PREFIX = 'dovetail/';

const IDLE_MS = 15 * MINUTE_MS;
/** A pool that is never idle would otherwise keep all of its old templates. */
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
  const recent = claims.filter((claim) => nowMs - createdAtMs(claim) < IDLE_MS);
  const busyPools = new Set(recent.map(({ metadata }) => metadata.labels?.[LABEL.nodePool]));
  return templates.filter(
    (each) =>
      !inFlight.has(each.name) && nowMs - each.createdAtMs > (busyPools.has(each.poolName) ? LONGEST_LIFE_MS : IDLE_MS),
  );
}
