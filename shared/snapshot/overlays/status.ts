// The status of a NodeOverlay.

import { withConditions } from '../../model/conditions.ts';
import type { NodeOverlay } from '../../model/karpenter.ts';
import type { Condition } from '../../model/kube.ts';
import { describeFinding, error, errorsIn, type Finding, warning } from '../../validation/finding.ts';
import { checkNodeOverlay } from '../../validation/node-overlay.ts';
import type { Sources, TypeSources } from '../types.ts';
import { resolveOverlays } from './resolve.ts';

/** The findings that depend on the other overlays, the pools and the catalog. */
export function findingsInContext(sources: TypeSources, { metadata: { name } }: NodeOverlay): Finding[] {
  const { conflicts, typeCounts } = resolveOverlays(sources);
  const conflict = conflicts.get(name);
  if (conflict) return [error('spec.weight', conflict)];
  return typeCounts.get(name) === 0
    ? [warning('spec.requirements', "match no instance type of any NodePool; check their values and the pools' labels")]
    : [];
}

export function overlayStatus(sources: Sources, overlay: NodeOverlay): NonNullable<NodeOverlay['status']> {
  const findings = [...checkNodeOverlay(overlay), ...findingsInContext(sources, overlay)];
  const errors = errorsIn(findings);
  const message = (errors.length > 0 ? errors : findings).map(describeFinding).join('; ');
  const cause = resolveOverlays(sources).conflicts.has(overlay.metadata.name) ? 'Conflict' : 'RuntimeValidation';
  const condition = (type: string, reason: string): Condition => ({
    type,
    ...(errors.length > 0 ? { status: 'False', reason } : { status: 'True' }),
    message,
    observedGeneration: overlay.metadata.generation,
  });
  const conditions = [condition('ValidationSucceeded', cause), condition('Ready', 'UnhealthyDependents')];
  return { conditions: withConditions(overlay.status?.conditions, conditions, sources.nowMs) };
}
