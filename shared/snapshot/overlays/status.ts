// What an overlay should say about itself.
import { withConditions } from '../../model/conditions.ts';
import type { NodeOverlay } from '../../model/karpenter.ts';
import type { Condition } from '../../model/kube.ts';
import { describeFinding, error, type Finding, warning } from '../../validation/finding.ts';
import { checkNodeOverlay } from '../../validation/node-overlay.ts';
import type { Sources } from '../types.ts';
import { type RulingSources, rulingOf } from './conflicts.ts';

/** What only the other overlays, the pools and the catalog can tell. */
export function findingsInContext(sources: RulingSources, { metadata: { name } }: NodeOverlay): Finding[] {
  const { conflicts, typeCounts } = rulingOf(sources);
  const conflict = conflicts.get(name);
  if (conflict) return [error('spec.weight', conflict)];
  return typeCounts.get(name) === 0
    ? [warning('spec.requirements', "match no instance type of any NodePool; check their values and the pools' labels")]
    : [];
}

export function overlayStatus(sources: Sources, overlay: NodeOverlay): NonNullable<NodeOverlay['status']> {
  const findings = [...checkNodeOverlay(overlay), ...findingsInContext(sources, overlay)];
  const errors = findings.filter(({ severity }) => severity === 'error');
  const message = (errors.length > 0 ? errors : findings).map(describeFinding).join('; ');
  const cause = rulingOf(sources).conflicts.has(overlay.metadata.name) ? 'Conflict' : 'RuntimeValidation';
  const verdict = (type: string, reason: string): Condition => ({
    type,
    ...(errors.length > 0 ? { status: 'False', reason } : { status: 'True' }),
    message,
    observedGeneration: overlay.metadata.generation,
  });
  const conditions = [verdict('ValidationSucceeded', cause), verdict('Ready', 'UnhealthyDependents')];
  return { conditions: withConditions(overlay.status?.conditions, conditions, sources.nowMs) };
}
