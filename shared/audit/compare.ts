// Where the second count and the planner's differ. Both are made from the same objects, so any difference is a fault.
import { MINUTE_MS } from '../model/duration.ts';
import { keyOf } from '../model/pods.ts';
import { sumResources } from '../model/resources.ts';
import { requestsOf } from '../scheduling/requests.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { type Census, instanceIdIn, isTenant, ownerKindOf, type Unit } from './census.ts';

/** A launch is abandoned well before this, and an ordinary drain is over. */
export const IN_FLIGHT_MS = 20 * MINUTE_MS;
/** EC2 may take a few minutes to list a new instance. */
const LISTED_AFTER_MS = 5 * MINUTE_MS;
const TOLERANCE = 1e-9;

export function disagreementsWith(snapshot: Snapshot, { units, pending }: Census): string[] {
  const intents = new Set(snapshot.ledger.intents);
  const unmatched = new Map(snapshot.machines.map((machine) => [machine.claim ?? machine.node, machine]));
  const found = units.flatMap((unit) => {
    const machine = unmatched.get(unit.claim ?? unit.node);
    unmatched.delete(unit.claim ?? unit.node);
    const isStray = !unit.claim && unit.isOurs && snapshot.nowMs - unit.createdAtMs > IN_FLIGHT_MS;
    if (isStray) return `instance ${unit.instance?.id} was launched by Dovetail, and no NodeClaim accounts for it`;
    if (machine) return differences(unit, machine).map((text) => `node ${unit.name}: ${text}`);
    return unit.claim || unit.node ? `node ${unit.name}: the planner does not count it` : [];
  });
  for (const { name, claim } of unmatched.values())
    if (!claim || !intents.has(claim)) found.push(`node ${name}: the planner counts it, and the audit does not`);

  const doomed = units
    .filter((unit) => unit.isVacated)
    .flatMap(({ pods }) => pods.filter((pod) => isTenant(pod) && ownerKindOf(pod) !== undefined));
  return [...found, ...demandDifferences([...pending, ...doomed].map(keyOf), snapshot.demand.map(keyOf))];
}

function differences(unit: Unit, machine: Machine): string[] {
  const { cpu = 0, memory = 0 } = sumResources(machine.pods.map(requestsOf));
  // A new node's size and price are still the planner's estimates.
  const isSettled = unit.node !== undefined && machine.phase !== 'booting' && machine.phase !== 'cordoned';
  const figures: [what: string, audit: number, planner: number][] = [
    ['pods', unit.pods.length, machine.pods.length],
    ['cores requested', unit.requested.cpu, cpu / 1000],
    ['bytes of memory requested', unit.requested.memory, memory],
  ];
  if (isSettled) {
    figures.push(['cores allocatable', unit.allocatable.cpu, (machine.allocatable.cpu ?? 0) / 1000]);
    figures.push(['bytes of memory allocatable', unit.allocatable.memory, machine.allocatable.memory ?? 0]);
  }
  if (isSettled && machine.ours) figures.push(['dollars an hour', unit.pricePerHour ?? 0, machine.pricePerHour]);
  const found = figures
    .filter(([, audit, planner]) => Math.abs(audit - planner) > TOLERANCE * Math.max(audit, planner))
    .map(([what, audit, planner]) => `the audit counts ${Number(audit.toFixed(6))} ${what}, the planner ${planner}`);
  if (unit.isVacated !== (machine.phase === 'leaving'))
    found.push(`only the ${machine.phase === 'leaving' ? 'planner' : 'audit'} takes it to be leaving`);
  // When the pods differ, so do their requests.
  return found.slice(0, 1);
}

function demandDifferences(audit: readonly string[], planner: readonly string[]): string[] {
  const balance = new Map(audit.map((key) => [key, 1]));
  for (const key of planner) balance.set(key, (balance.get(key) ?? 0) - 1);
  return [...balance]
    .filter(([, left]) => left !== 0)
    .map(([key, left]) =>
      left > 0
        ? `pod ${key} needs room, and the planner does not count it`
        : `pod ${key}: the planner counts room for it that it does not need`,
    );
}

export function instancesWithoutNodes({ units }: Census, nowMs: number): string[] {
  return units.flatMap((unit) => (unit.instance && !unit.node && !isInFlight(unit, nowMs) ? unit.instance.id : []));
}

/** A Ready node that no claim made may only lack the cluster's tag. */
export function nodesWithoutInstances({ units }: Census, nowMs: number): string[] {
  return units
    .filter(({ node, instance }) => !instance && instanceIdIn(node?.spec?.providerID) !== undefined)
    .filter(
      ({ isOurs, node }) => isOurs || !node?.status?.conditions?.some((c) => c.type === 'Ready' && c.status === 'True'),
    )
    .filter(({ createdAtMs, leavingSinceMs = 0 }) => nowMs - Math.max(createdAtMs, leavingSinceMs) > LISTED_AFTER_MS)
    .map(({ name }) => name);
}

/** Starting or leaving, and not for so long that it must be stuck. */
export function isInFlight({ node, claim, createdAtMs, leavingSinceMs, isVacated }: Unit, nowMs: number): boolean {
  if (isVacated && !claim) return true;
  if (leavingSinceMs !== undefined) return nowMs - leavingSinceMs < IN_FLIGHT_MS;
  const isInitialized = claim?.status?.conditions?.some(
    ({ type, status }) => type === 'Initialized' && status === 'True',
  );
  return (!node || (claim !== undefined && !isInitialized)) && nowMs - createdAtMs < IN_FLIGHT_MS;
}
