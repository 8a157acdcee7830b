import { errorsIn } from '../../shared/validation/finding.ts';
import { checkReading } from '../check/check-manifests.ts';
import { type CheckReport, renderReport } from '../check/render.ts';
import { readObjects } from '../manifests/read.ts';
import { type OnStep, withProgress } from '../plan/progress.ts';
import { printResult } from '../terminal.ts';

export async function runCheck(options: { filename: string[]; output: 'table' | 'json' }): Promise<number> {
  const report = await withProgress((onStep) => checkFiles(options.filename, onStep));
  printResult(report, options, renderReport);
  return report.errors > 0 ? 1 : 0;
}

export async function checkFiles(paths: string[], onStep?: OnStep): Promise<CheckReport> {
  onStep?.('Reading the files');
  const reading = await readObjects(paths);
  onStep?.('Checking');
  const findings = checkReading(reading);
  const errors = errorsIn(findings).length;
  return { objects: reading.entries.length, errors, warnings: findings.length - errors, findings };
}
