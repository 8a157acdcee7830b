// Keeps each claim's conditions and its record of pod changes current.

import { hasUnrecordedPodEvent, podsHashOf } from '../../shared/guards/consolidate-after.ts';
import { changedClaimConditions } from '../../shared/lifecycle/statuses.ts';
import { isInService } from '../../shared/model/claim-records.ts';
import { timestamp } from '../../shared/model/duration.ts';
import { ANNOTATION } from '../../shared/model/names.ts';
import { isDeleting } from '../../shared/model/pods.ts';
import { type Candidate, candidateOf } from '../../shared/snapshot/candidates.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { annotateClaim, setClaimStatus } from '../adapters/kube/claims.ts';
import type { PlanContext } from './context.ts';

type Write = () => Promise<void>;

/**
 * The next plan waits for these, and an edit to a pool can change every claim at once. A claim that has to wait loses
 * nothing: drift is judged from the pool, and a node whose pods differ from its record counts as having just changed.
 */
const MOST_CLAIMS = { pass: 100, sweep: 500 };

/** A sweep looks at every claim. Any other pass looks at this many, and at those whose pods it has news of. */
const MOST_EXAMINED = 500;

/** When there are too many, each pass takes another stretch of them. */
export function claimWrites(context: PlanContext, snapshot: Snapshot): Write[] {
  const { isSweep, podEvents } = context.news;
  const stretchOf = <T>(items: readonly T[], most: number): T[] => {
    const start = items.length > most ? Math.floor(context.ports.random() * items.length) : 0;
    return [...items.slice(start), ...items.slice(0, start)].slice(0, most);
  };
  const examined = new Set(stretchOf(snapshot.machines, isSweep ? Infinity : MOST_EXAMINED));
  const writes = snapshot.machines.flatMap((machine) => {
    const candidate = examined.has(machine) || machine.name in podEvents ? candidateOf(snapshot, machine) : undefined;
    return (candidate && writeFor(context, snapshot, candidate)) ?? [];
  });
  return stretchOf(writes, isSweep ? MOST_CLAIMS.sweep : MOST_CLAIMS.pass);
}

function writeFor({ kube, news }: PlanContext, snapshot: Snapshot, candidate: Candidate): Write | undefined {
  const { claim, name, pods } = candidate.machine;
  if (!claim || !isInService(claim) || isDeleting(claim)) return undefined;
  const conditions = changedClaimConditions(snapshot, candidate);
  const isUnrecorded = hasUnrecordedPodEvent(candidate.machine, snapshot.cache);
  // The watcher's time is exact, but may be of an earlier change than the one that we see now.
  const eventMs = isUnrecorded ? snapshot.nowMs : news.podEvents[name];
  const isNews = eventMs !== undefined && timestamp(eventMs) > (claim.status?.lastPodEventTime ?? '');
  const hasStatus = conditions.length > 0 || isNews;
  if (!hasStatus && !isUnrecorded) return undefined;
  return async () => {
    const fields = isNews ? { lastPodEventTime: timestamp(eventMs) } : {};
    const updated = hasStatus ? await setClaimStatus(kube, claim, snapshot.nowMs, conditions, fields) : claim;
    if (updated && isUnrecorded) await annotateClaim(kube, updated, { [ANNOTATION.podsSeen]: podsHashOf(pods) });
  };
}
