// A pool that buys back what it has just given up has a load that swings. It then keeps room for the recent peak.

import { remember } from '../model/cache.ts';
import { HOUR_MS, MINUTE_MS } from '../model/duration.ts';
import type { Pod } from '../model/kube.ts';
import type { Ledger, LoadHistory } from '../model/ledger.ts';
import { maxResources, type Resources, sumResources } from '../model/resources.ts';
import { requestsOf } from '../scheduling/requests.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { reschedulablePods } from './consolidate-after.ts';
import { workloadKey } from './moved-workloads.ts';

/** A slower cycle saves enough in each trough to be worth following. */
const LONGEST_PERIOD_MS = 30 * MINUTE_MS;
const PERIODS_REMEMBERED = 1.5;
/** Without a trough for this long, the load has stopped swinging. */
const CALM_MS = HOUR_MS;
const NEAR_PEAK = 0.98;
/** The returning pods will not pack perfectly into scattered room. */
const HEADROOM_FACTOR = 2;
const MOST_WORKLOADS = 20;

function membersOf(snapshot: Snapshot, poolName: string): Machine[] {
  return snapshot.machines.filter((machine) => machine.ours && machine.poolName === poolName);
}

const loads = new WeakMap<readonly Pod[], Resources>();

function loadOf(machines: readonly Machine[]): Resources {
  return sumResources(
    machines.map(({ pods }) => remember(loads, pods, () => sumResources(reschedulablePods(pods).map(requestsOf)))),
  );
}

function withRhythm(ledger: Ledger, poolName: string, rhythm: LoadHistory): Ledger {
  return { ...ledger, rhythms: { ...ledger.rhythms, [poolName]: rhythm } };
}

export function notePurchase(ledger: Ledger, snapshot: Snapshot, poolName: string, pending: readonly Pod[]): Ledger {
  const { nowMs } = snapshot;
  const last = ledger.rhythms[poolName];
  const workloads = [...new Set(pending.map(workloadKey))];
  const periodMs = nowMs - (last?.boughtAtMs ?? 0);
  const isRegret =
    last?.shrankAtMs !== undefined &&
    periodMs <= LONGEST_PERIOD_MS &&
    workloads.some((key) => last.boughtFor.includes(key));
  const peak = sumResources([loadOf(membersOf(snapshot, poolName)), ...pending.map(requestsOf)]);
  const swing = isRegret
    ? { peak, peakAtMs: nowMs, troughAtMs: nowMs, memoryMs: periodMs * PERIODS_REMEMBERED }
    : last?.swing;
  return withRhythm(ledger, poolName, {
    boughtAtMs: nowMs,
    boughtFor: workloads.sort().slice(0, MOST_WORKLOADS),
    swing,
  });
}

export function noteShrink(ledger: Ledger, poolName: string, nowMs: number): Ledger {
  const last = ledger.rhythms[poolName];
  return last ? withRhythm(ledger, poolName, { ...last, shrankAtMs: nowMs }) : ledger;
}

/** Follows each swinging load, and forgets what no longer matters. */
export function followSwings(ledger: Ledger, snapshot: Snapshot): Ledger {
  const nowMs = snapshot.nowMs - (snapshot.nowMs % MINUTE_MS);
  const rhythms = Object.entries(ledger.rhythms).flatMap(([poolName, rhythm]): [string, LoadHistory][] => {
    let { swing } = rhythm;
    if (swing) {
      const load = loadOf(membersOf(snapshot, poolName));
      const isAtPeak = Object.entries(swing.peak).every(([name, peak]) => (load[name] ?? 0) >= peak * NEAR_PEAK);
      swing = isAtPeak
        ? { ...swing, peak: maxResources([swing.peak, load]), peakAtMs: nowMs }
        : { ...swing, troughAtMs: nowMs };
      if (nowMs - swing.peakAtMs > swing.memoryMs || nowMs - swing.troughAtMs > CALM_MS) swing = undefined;
    }
    return swing || nowMs - rhythm.boughtAtMs <= LONGEST_PERIOD_MS ? [[poolName, { ...rhythm, swing }]] : [];
  });
  return { ...ledger, rhythms: Object.fromEntries(rhythms) };
}

/** Whether the pool, without these machines, would lack the room that its load is about to want back. */
export function isNeededForPeak(snapshot: Snapshot, poolName: string, going: readonly Machine[]): boolean {
  const peak = snapshot.ledger.rhythms[poolName]?.swing?.peak;
  if (!peak) return false;
  const candidates = membersOf(snapshot, poolName);
  const load = loadOf(candidates);
  const staying = candidates.filter((machine) => machine.phase !== 'leaving' && !going.includes(machine));
  const room = sumResources(staying.map((machine) => machine.allocatable));
  return Object.entries(peak).some(([name, amount]) => {
    const deficit = amount - (load[name] ?? 0);
    return deficit > amount * (1 - NEAR_PEAK) && (room[name] ?? 0) - (load[name] ?? 0) < deficit * HEADROOM_FACTOR;
  });
}
