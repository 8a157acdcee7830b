import { ANNOTATION } from '../../shared/model/names.ts';
import { counted, section, table } from '../terminal.ts';
import type { HandoverReport } from './survey.ts';

export function renderHandover(report: HandoverReport): string {
  if (report.outcome === 'unchanged') return "The cluster is Dovetail's already. Nothing was changed.";
  const rows = report.nodeClaims.map(({ name, nodePool = '-', node = '-', instance = '-' }) => [
    name,
    nodePool,
    node,
    instance,
  ]);
  return [
    headline(report),
    ...(rows.length > 0 ? [table([['NODECLAIM', 'NODEPOOL', 'NODE', 'INSTANCE'], ...rows])] : []),
    ...section('Notes:', report.notes),
    ...section('Blockers:', report.blockers),
    ...nextSteps(report),
  ].join('\n\n');
}

function headline({ to, outcome, nodeClaims, crds, nodePools }: HandoverReport): string {
  const objects = `${counted(nodeClaims.length, 'NodeClaim')} and ${counted(crds.length, 'CRD')}`;
  const pools = counted(nodePools.length, 'NodePool');
  if (to === 'karpenter') return `${outcome === 'done' ? 'Handed' : 'Would hand'} ${objects} back to Karpenter.`;
  return outcome === 'done'
    ? `Took over ${objects} in place. Disruption is paused in ${pools}.`
    : `Would take over ${objects} in place, and pause disruption in ${pools}.`;
}

function nextSteps({ to, outcome, blockers, nodePools }: HandoverReport): string[] {
  if (outcome !== 'done') return [`Nothing was changed.${blockers.length > 0 ? '' : ' Add --apply to do it.'}`];
  if (to === 'karpenter')
    return ['Dovetail only observes. Start Karpenter now: until then nothing scales the cluster.'];
  return section(
    'Resume disruption in one pool at a time:',
    nodePools.map((name) => `kubectl annotate nodepool ${name} ${ANNOTATION.paused}-`),
  );
}
