import { type FleetRow, problemsOf, type Report, type Usage } from '../../sandbox/world/report.ts';
import { formatEntry } from '../../sandbox/world/timeline.ts';
import { HOURS_PER_MONTH } from '../../shared/audit/types.ts';
import { groupBy, sumOf } from '../../shared/model/collections.ts';
import { formatDuration } from '../../shared/model/duration.ts';
import { counted, plainText, shortList, table } from '../terminal.ts';

export function formatReport(description: string, report: Report): string {
  const sections = [
    [description, `Seed ${report.seed}; ${formatDuration(report.simulatedSeconds * 1000)} of simulated time.`],
    report.timeline.map(formatEntry),
    totals(report),
    report.fleet.length > 0 ? fleetTable(report.fleet).split('\n') : [],
    pendingPods(report),
    measurements(report),
    conclusion(report),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(plainText).join('\n'))
    .join('\n\n');
}

function totals({ fleet, nodes, costPerHour, podsRunning, podsPending, evictions }: Report): string[] {
  const cost = `$${costPerHour.toFixed(4)} an hour ($${(costPerHour * HOURS_PER_MONTH).toFixed(2)} a month)`;
  const cpu = percent(fleet.map((row) => row.cpuMillis));
  const memory = percent(fleet.map((row) => row.memoryBytes));
  return [
    `Fleet: ${counted(nodes, 'node')}, cost ${cost}`,
    ...(fleet.length > 0 ? [`Utilisation: pods request ${cpu} of its CPU and ${memory} of its memory`] : []),
    `Pods: ${podsRunning} running, ${podsPending} pending, ${evictions} evicted along the way`,
  ];
}

function fleetTable(fleet: FleetRow[]): string {
  return table([
    ['NAME', 'TYPE', 'CAPACITY', 'ZONE', 'PODS', 'CPU', 'MEMORY', '$/HOUR'],
    ...fleet.map((row) => [
      row.name,
      row.instanceType,
      row.capacityType,
      row.zone,
      String(row.pods),
      percent([row.cpuMillis]),
      percent([row.memoryBytes]),
      row.pricePerHour.toFixed(4),
    ]),
  ]);
}

function percent(usages: Usage[]): string {
  const sum = (field: keyof Usage): number => sumOf(usages, (usage) => usage[field]);
  return sum('allocatable') > 0 ? `${Math.round((100 * sum('requested')) / sum('allocatable'))}%` : '-';
}

/** Pods that wait for the same reasons are listed together. */
function pendingPods({ pending }: Report): string[] {
  return [...groupBy(pending, ({ reasons }) => reasons.join()).values()].flatMap((alike) => [
    `Pending: ${shortList(alike.map(({ pod }) => pod))}`,
    ...(alike[0]?.reasons ?? []).map((reason) => `  ${reason}`),
  ]);
}

function measurements(report: Report): string[] {
  return report.measurements.map(
    ({ name, value, atMost }) => `${name}: ${value}${atMost === undefined ? '' : ` (at most ${atMost})`}`,
  );
}

function conclusion(report: Report): string[] {
  const problems = problemsOf(report);
  return problems.length === 0
    ? ['All seven promises held.']
    : [...problems, `Replay this run with --seed ${report.seed}.`];
}
