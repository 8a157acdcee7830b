import { styleText } from 'node:util';
import { placeOf } from '../manifests/piece.ts';
import { counted, plainText } from '../terminal.ts';
import type { ManifestFinding } from './check-manifests.ts';

export interface CheckReport {
  objects: number;
  errors: number;
  warnings: number;
  findings: ManifestFinding[];
}

/** A line for each finding, in the form that editors and CI logs link to its place. The totals come last. */
export function renderReport({ objects, errors, warnings, findings }: CheckReport): string {
  const lines = findings.map(({ severity, rule, object, field, message, ...place }) => {
    const what = plainText([object, field, message].filter(Boolean).join(': '));
    const label = styleText(severity === 'error' ? 'red' : 'yellow', severity, { stream: process.stdout });
    return `${plainText(placeOf(place))}: ${label}: ${what} [${rule}]`;
  });
  const totals = `${counted(errors, 'error')} and ${counted(warnings, 'warning')} in ${counted(objects, 'object')}`;
  return [...lines, ...(lines.length > 0 ? [''] : []), totals].join('\n');
}
