import type { AuditReport } from '../../shared/audit/types.ts';
import { section, table } from '../terminal.ts';
import {
  CAUSE_TITLES,
  checksOf,
  counted,
  dollars,
  figure,
  monthly,
  outcomeOf,
  POOL_HEADINGS,
  poolRows,
  some,
} from './wording.ts';

const MOST_CAUSES = 20;
const MOST_FINDINGS = 10;

/** The cost comes first. Long lists are cut short; the JSON has them whole. */
export function renderTable(report: AuditReport): string {
  if (report.nodes.length === 0)
    return ['There are no nodes to audit.', ...section('Assumptions', report.assumptions)].join('\n\n');
  const { now, reachable, freshPlan, lowerBound } = report.costPerHour;
  const costs = table([
    ['Now', `${monthly(now)} a month`, `on ${counted(report.nodes.length, 'node')}`],
    [
      'Within reach',
      `${monthly(reachable)} a month`,
      `on ${counted(report.nodesAfter.length, 'node')}, with every blocker left in place`,
    ],
    [
      'Fresh plan',
      `${monthly(freshPlan)} a month`,
      `excess ${figure(report.excessPercent, 1)}%, unexplained ${figure(report.unexplainedExcessPercent, 1)}%`,
    ],
    [
      'Lower bound',
      `${monthly(lowerBound)} a month`,
      `the fleet costs ${figure(report.overLowerBoundPercent, 1)}% more`,
    ],
  ]);
  const causes = table([
    ['A MONTH', 'CAUSE', 'WHERE', 'NODES', 'FOR EXAMPLE'],
    ...report.causes.map((each) => [
      dollars(each.dollarsPerMonth),
      CAUSE_TITLES[each.cause],
      each.subject,
      figure(each.nodes.length),
      `${each.nodes[0]}: ${each.detail}`,
    ]),
  ]);
  const checks = checksOf(report).flatMap(([title, found]) => [
    `${title}: ${outcomeOf(found)}`,
    ...some(found ?? [], MOST_FINDINGS).map((text) => `  ${text}`),
  ]);
  return [
    costs,
    ...section(
      `Excess of ${dollars(report.excessDollarsPerMonth)} a month`,
      report.causes.length > 0 ? some(causes.split('\n'), MOST_CAUSES + 1) : [],
    ),
    ...section(
      'Pools',
      table([POOL_HEADINGS.map((heading) => heading.toUpperCase()), ...poolRows(report)]).split('\n'),
    ),
    ...section('Second count', checks),
    ...section('Assumptions', report.assumptions),
  ].join('\n\n');
}
