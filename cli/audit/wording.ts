// Words and figures that the table and the page share.
import { type AuditReport, type Cause, HOURS_PER_MONTH } from '../../shared/audit/types.ts';

export const CAUSE_TITLES: Record<Cause['cause'], string> = {
  pdb: 'PodDisruptionBudget',
  'do-not-disrupt': 'Do not disrupt',
  budget: 'Disruption budget',
  'below-minimum-saving': 'Below the minimum saving',
  policy: 'Consolidation policy',
  waiting: 'Waiting',
  'in-flight': 'Work in flight',
  unmanaged: 'Not managed by Dovetail',
  unexplained: 'Unexplained',
};

export const POOL_HEADINGS = ['Pool', 'Nodes', 'A month', 'Spot', 'Cores requested', 'GiB requested', 'GPUs requested'];
export const GIB = 1024 ** 3;

export function figure(amount: number, places = 0): string {
  return amount.toLocaleString('en-US', { maximumFractionDigits: places });
}

/** Cents matter only in small sums. */
export function dollars(amount: number): string {
  return `$${amount < 100 ? amount.toFixed(2) : figure(amount)}`;
}

export function monthly(perHour: number): string {
  return dollars(perHour * HOURS_PER_MONTH);
}

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function poolRows({ pools, total }: AuditReport): string[][] {
  const use = (requested: number, provisioned: number): string =>
    provisioned > 0
      ? `${figure(requested, 1)} of ${figure(provisioned, 1)} (${figure((100 * requested) / provisioned)}%)`
      : '-';
  const rows = pools.length > 1 ? [...pools, { ...total, name: 'All' }] : pools;
  return rows.map(({ name, nodes, costPerHour, spotSharePercent, requested, provisioned }) => [
    name,
    figure(nodes),
    monthly(costPerHour),
    `${figure(spotSharePercent)}%`,
    use(requested.cpu, provisioned.cpu),
    use(requested.memory / GIB, provisioned.memory / GIB),
    use(requested.gpus, provisioned.gpus),
  ]);
}

export const RULE_COSTS_TITLE = 'What the default rules add to the fresh plan';

export function ruleCostLines({ ruleCosts }: AuditReport): string[] {
  return ruleCosts.map(
    ({ rule, detail, dollarsPerMonth }) => `${dollars(dollarsPerMonth)} a month for ${rule}: ${detail}`,
  );
}

/** The results of the second count, each with what it found. Null where it could not be made. */
export function checksOf(report: AuditReport): [title: string, found: string[] | null][] {
  return [
    ["Disagreements with the planner's count", report.disagreements],
    ['Instances without nodes', report.instancesWithoutNodes],
    ['Nodes without instances', report.nodesWithoutInstances],
  ];
}

export function outcomeOf(found: readonly string[] | null): string {
  if (found === null) return 'not checked, as EC2 was not asked';
  return found.length === 0 ? 'none' : figure(found.length);
}

export function some(names: readonly string[], most: number): string[] {
  return names.length > most ? [...names.slice(0, most), `and ${figure(names.length - most)} more`] : [...names];
}
