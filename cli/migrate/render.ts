import { stringify } from 'yaml';
import { counted, plainText, section, table } from '../terminal.ts';
import type { MigrationReport } from './migrate.ts';

export function renderPools({ nodePools }: MigrationReport): string {
  const yaml = nodePools.map((pool) => stringify(pool)).join('---\n');
  return yaml.trimEnd().split('\n').map(plainText).join('\n');
}

export function renderMigration(report: MigrationReport): string {
  const { outcome, waves, blockers } = report;
  const group = plainText(report.autoScalingGroup);
  const work = `${counted(waves.flat().length, 'node')} of ${group} in ${counted(waves.length, 'wave')}`;
  if (outcome === 'done')
    return `Moved the pods of ${work}. The group is empty and frozen; delete it where it was defined.`;
  const rows = waves.flatMap((wave, index) =>
    wave.map(({ node, instance, pods }) => [`${index + 1}`, node, instance, `${pods}`]),
  );
  return [
    `Would move the pods of ${work}.`,
    ...(rows.length > 0 ? [table([['WAVE', 'NODE', 'INSTANCE', 'PODS'], ...rows])] : []),
    ...section('Proposed:', renderPools(report).split('\n')),
    ...section('Notes:', report.notes),
    ...section('Blockers:', blockers),
    `Nothing was changed.${blockers.length > 0 ? '' : ' Add --apply to do it.'}`,
  ].join('\n\n');
}
