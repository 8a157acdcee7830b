import { HOURS_PER_MONTH } from '../../shared/audit/types.ts';
import { labelsOfOffering } from '../../shared/catalog/offerings.ts';
import { describeReservationAndGroup } from '../../shared/catalog/reservations/refs.ts';
import { groupBy } from '../../shared/model/collections.ts';
import { describeFinding } from '../../shared/validation/finding.ts';
import { section, shortList, table } from '../terminal.ts';
import type { PlanOutput } from './output.ts';
import { OVERLAY_COLUMNS, overlayRow } from './overlay-text.ts';

type Launch = PlanOutput['launches'][number];

/** Totals and cost first. Long lists of names are cut short; the JSON has them whole. */
export function renderPlan(plan: PlanOutput): string {
  return [
    totals(plan),
    ...section('Warnings', [
      ...plan.findings.map((finding) => `${finding.severity} in ${finding.object}: ${describeFinding(finding)}`),
      ...plan.warnings,
    ]),
    ...tabulate('NodeOverlays in force', OVERLAY_COLUMNS, plan.overlays.map(overlayRow)),
    ...tabulate('Launch', ['POOL', 'TYPE', 'ZONE', 'CAPACITY', '$/HOUR', 'PODS'], plan.launches.map(launchRow)),
    ...tabulate(
      'Place on existing capacity',
      ['NODE', 'PODS'],
      [...groupBy(plan.placements, ({ node }) => node)].map(([node, all]) => [
        node,
        shortList(all.map(({ pod }) => pod)),
      ]),
    ),
    ...tabulate(
      'Static pools',
      ['POOL', 'REPLICAS', 'NODES AFTER', 'WHY NOT MORE'],
      plan.staticPools.map(({ nodePool, replicas, nodes, reasons }) => [
        nodePool,
        String(replicas),
        String(nodes),
        reasons.join('; '),
      ]),
    ),
    ...tabulate(
      'Headroom',
      ['BUFFER', 'REPLICAS', 'READY', 'COMING', 'WHY NOT MORE'],
      plan.buffers.map(({ buffer, replicas, ready, coming, reasons }) => [
        buffer,
        ...[replicas, ready, coming].map(String),
        reasons.join('; '),
      ]),
    ),
    ...section('Unschedulable', unschedulableLines(plan)),
    ...tabulate(
      'Disrupt',
      ['REASON', 'NODES', 'SAVES $/HOUR', 'REPLACEMENTS', 'WHY'],
      plan.disruptions.map(({ reason, detail, nodes, savingsPerHour, replacements }) => [
        reason,
        nodes.join(', '),
        savingsPerHour.toFixed(4),
        replacements.map((launch) => `${launch.instanceType} (${launch.capacityType})`).join(', ') || 'none',
        detail,
      ]),
    ),
    ...tabulate(
      'Drifted',
      ['NODES', 'WHY', 'WHICH'],
      [...groupBy(plan.drifted, ({ reason }) => reason)].map(([reason, all]) => [
        String(all.length),
        reason,
        shortList(all.map(({ node }) => node)),
      ]),
    ),
    ...tabulate(
      'Keep',
      ['NODE', 'WHY'],
      plan.kept.map(({ node, reasons }) => [node, reasons.join('; ')]),
    ),
  ].join('\n\n');
}

function totals({ launches, placements, unschedulable, disruptions, kept, drifted, costPerHour }: PlanOutput): string {
  const { before, after } = costPerHour;
  const onNewNodes = launches.reduce((sum, launch) => sum + launch.pods.length, 0);
  const removed = disruptions.flatMap((disruption) => disruption.nodes).length;
  const added = launches.length + disruptions.flatMap((disruption) => disruption.replacements).length;
  const monthly = `$${(after * HOURS_PER_MONTH).toFixed(2)} a month`;
  const caused = drifted.filter(({ isNew }) => isNew).length;
  const summary = table([
    ['Cost', `$${before.toFixed(4)} an hour now, $${after.toFixed(4)} after (${monthly})`],
    ['Nodes', `${added} to launch, ${removed} to remove, ${kept.length} to keep`],
    [
      'Pods',
      `${onNewNodes} on new nodes, ${placements.length} on existing capacity, ${unschedulable.length} unschedulable`,
    ],
    ...(drifted.length > 0
      ? [
          [
            'Drift',
            `${drifted.length} to replace as budgets allow${caused > 0 ? `, ${caused} of them because of these files` : ''}`,
          ],
        ]
      : []),
  ]);
  return added + removed === 0 ? `${summary}\n\nNothing to launch or remove.` : summary;
}

function launchRow(launch: Launch): string[] {
  const { nodePool, instanceType, zone, capacityType, pricePerHour, pods, headroom = {} } = launch;
  const capacity = [capacityType, ...describeReservationAndGroup(labelsOfOffering(launch))].join(', ');
  const bufferRoom = Object.entries(headroom).map(([buffer, count]) => `room for ${count} of ${buffer}`);
  const contents = [shortList(pods), shortList(bufferRoom)].filter(Boolean).join('; ') || 'none';
  return [nodePool, instanceType, zone, capacity, pricePerHour.toFixed(4), contents];
}

function unschedulableLines({ unschedulable }: PlanOutput): string[] {
  return [...groupBy(unschedulable, ({ reasons }) => JSON.stringify(reasons)).values()].flatMap((alike) => [
    shortList(alike.map(({ pod }) => pod)),
    ...(alike[0]?.reasons ?? []).map((reason) => `  ${reason}`),
  ]);
}

function tabulate(title: string, header: string[], rows: string[][]): string[] {
  return section(title, rows.length > 0 ? table([header, ...rows]).split('\n') : []);
}
