// The fleet as rows and totals, now and after a plan.

import { groupBy, sumOf } from '../model/collections.ts';
import { compareText } from '../model/hash.ts';
import { formatResources, type Resources } from '../model/resources.ts';
import { poolNamed } from '../snapshot/pools.ts';
import { DERIVED } from './derive.ts';
import type { CountedMachine } from './recount.ts';
import type { Replan } from './replan.ts';
import { type Amounts, addAmounts, amountsIn, requestedBy } from './requests.ts';
import type { AuditReport, NodeReport, Totals } from './types.ts';

export function rowOf(machine: CountedMachine): NodeReport {
  const { name, group, instanceType, capacityType, pricePerHour = 0, pods, allocatable, requested } = machine;
  const amounts = { provisioned: allocatable, requested: withRoundedCpu(requested) };
  return { name, pool: group, instanceType, capacityType, pricePerHour, pods: pods.length, ...amounts };
}

export function rowsAfter({ kept, packing, snapshot }: Replan): NodeReport[] {
  const arrivals = groupBy(packing.placements, ({ machine }) => machine);
  const staying = [...kept].map((machine) => {
    const pods = [...machine.pods, ...(arrivals.get(machine.name) ?? []).map(({ pod }) => pod)];
    return rowOf({ ...machine, pods, requested: addAmounts(pods.map(requestedBy)) });
  });
  const amountsOf = (resources: Resources = {}): Amounts => amountsIn(formatResources(resources));
  const launched = packing.launches.flatMap(({ poolName, offerings, pods, requests }, index) =>
    offerings.slice(0, 1).map(({ instanceType, capacityType, pricePerHour }): NodeReport => {
      const type = poolNamed(snapshot, poolName)?.types.find(({ name }) => name === instanceType);
      const amounts = { provisioned: amountsOf(type?.allocatable), requested: amountsOf(requests) };
      const name = `new-${index + 1}`;
      const pool = poolName.startsWith(DERIVED) ? `(new, ${capacityType})` : poolName;
      return { name, pool, instanceType, capacityType, pricePerHour, pods: pods.length, ...amounts };
    }),
  );
  return [...staying, ...launched];
}

export function totalsOf(rows: readonly NodeReport[]): Totals {
  const provisioned = withRoundedCpu(addAmounts(rows.map((row) => row.provisioned)));
  const spotCores = sumOf(rows, (row) => (row.capacityType === 'spot' ? row.provisioned.cpu : 0));
  return {
    nodes: rows.length,
    costPerHour: rounded(sumOf(rows, (row) => row.pricePerHour)),
    spotSharePercent: percent(spotCores, provisioned.cpu),
    provisioned,
    requested: withRoundedCpu(addAmounts(rows.map((row) => row.requested))),
  };
}

export function poolsOf(rows: readonly NodeReport[]): AuditReport['pools'] {
  return [...groupBy(rows, (row) => row.pool)]
    .map(([name, own]) => ({ name, ...totalsOf(own) }))
    .sort((a, b) => b.costPerHour - a.costPerHour || compareText(a.name, b.name));
}

export function percent(part: number, whole: number): number {
  return whole > 0 ? rounded((100 * part) / whole, 2) : 0;
}

export function rounded(amount: number, places = 6): number {
  return Number(amount.toFixed(places)) || 0;
}

function withRoundedCpu(amounts: Amounts): Amounts {
  return { ...amounts, cpu: rounded(amounts.cpu) };
}
