import { append } from '../model/collections.ts';
import { compareText } from '../model/hash.ts';
import type { Pod } from '../model/kube.ts';
import { keyOf } from '../model/pods.ts';
import type { Resources } from '../model/resources.ts';
import { bulkOf } from '../model/resources.ts';
import { bindingScope } from '../scheduling/binding.ts';
import { type PodInfo, personalLabelsSelected, podInfoOf } from '../scheduling/pod-info.ts';
import { mergeRules, type Rules } from '../scheduling/rules.ts';
import { EBS_DRIVER, storageOf, type Volumes } from '../scheduling/volumes.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { sharingOf } from './shared-volumes.ts';
import type { Unschedulable } from './types.ts';

/** EBS attachments, counted like a resource on nodes that do not exist yet. */
export const VOLUME_SLOTS = 'EBS volume attachments';

/** Pods that any plan may swap for one another. */
export interface Group {
  id: string;
  /** Stands for them all. */
  pod: Pod;
  pods: Pod[];
  profile: PodInfo;
  /** Requests and volume slots. */
  needs: Resources;
  /** The names of the claims that tie them to the node of other pods. */
  sharedClaims: string[];
  /** They are on leaving machines, and the plan is for their successors. */
  isMoving: boolean;
  /** kube-scheduler will choose their nodes. */
  isUnseated: boolean;
  /** With every preference first, then giving up the lightest each time. The last has only what is required. */
  stages: Stage[];
}

/** A group, with the preferences that it has not yet given up taken as required. */
export interface Stage {
  id: string;
  group: Group;
  /** Its volumes' included. */
  rules: Rules;
  avoidsSoftTaints: boolean;
  relaxed?: Stage;
}

/** Groups come most urgent first: by priority, then those tied to a zone by a volume, then by size. */
export function groupDemand(snapshot: Snapshot): { groups: Group[]; refused: Unschedulable[] } {
  const storage = storageOf(snapshot);
  const refused: Unschedulable[] = [];
  const byId = new Map<string, Pod[]>();
  const profiles = snapshot.demand.map((pod) => podInfoOf(pod, snapshot.cache));
  const personalLabels = [...new Set(profiles)].flatMap(personalLabelsSelected);
  const distinguishing = [...new Set(personalLabels)].sort();
  const claimants = exclusiveClaimants(snapshot);
  for (const [at, pod] of snapshot.demand.entries()) {
    const profile = profiles[at] ?? podInfoOf(pod, snapshot.cache);
    const volumes = storage.neededBy(pod);
    const taken = volumes.exclusive.find((claim) => claimants.get(claim) !== keyOf(pod));
    const inUse = taken && ({ kind: 'claim-in-use', claim: taken, user: claimants.get(taken) ?? '' } as const);
    const problem = profile.problem ?? volumes.problem ?? inUse;
    if (problem) {
      refused.push({ pod, refusals: [problem] });
      continue;
    }
    let id = pod.spec.nodeName ? `${profile.id} moving` : profile.id;
    if (pod.spec.volumes?.length) id += volumesId(volumes) + (sharingOf(pod, snapshot)?.claims.join() ?? '');
    for (const key of distinguishing) id += ` ${pod.metadata.labels?.[key]}`;
    append(byId, id, pod);
  }
  const hasSoftTaints = snapshot.pools.some((pool) => pool.taints.some(({ effect }) => effect === 'PreferNoSchedule'));
  const groups = [...byId].flatMap(([id, pods]) => makeGroup(id, pods, snapshot, hasSoftTaints) ?? []);
  return { groups: groups.sort(byUrgency), refused };
}

export function requiredStage(stage: Stage): Stage {
  return stage.relaxed ? requiredStage(stage.relaxed) : stage;
}

/** Of the pods that want one ReadWriteOncePod claim, the first by key gets it. */
function exclusiveClaimants(snapshot: Snapshot): Map<string, string> {
  const storage = storageOf(snapshot);
  const claimants = new Map<string, string>();
  for (const pod of snapshot.demand)
    for (const claim of storage.neededBy(pod).exclusive)
      if (keyOf(pod) <= (claimants.get(claim) ?? keyOf(pod))) claimants.set(claim, keyOf(pod));
  return claimants;
}

function volumesId({ node, attachments, unbound, exclusive }: Volumes): string {
  if (node.length + attachments.length + exclusive.length === 0 && !unbound) return '';
  return JSON.stringify([node, attachments.map(({ driver }) => driver), unbound, exclusive.length]);
}

function makeGroup(id: string, pods: Pod[], snapshot: Snapshot, hasSoftTaints: boolean): Group | undefined {
  const [pod] = pods.sort((a, b) => compareText(a.metadata.name, b.metadata.name));
  if (!pod) return undefined;
  const profile = podInfoOf(pod, snapshot.cache);
  const volumes = storageOf(snapshot).neededBy(pod);
  const slots = volumes.attachments.filter(({ driver }) => driver === EBS_DRIVER).length;
  const sharing = sharingOf(pod, snapshot);
  const ofVolumes = { node: volumes.node, affinities: sharing ? [[sharing.term]] : [] };
  const group: Group = {
    id,
    pod,
    pods,
    profile,
    needs: slots > 0 ? { ...profile.requests, [VOLUME_SLOTS]: slots } : profile.requests,
    sharedClaims: sharing?.claims ?? [],
    isMoving: Boolean(pod.spec.nodeName),
    isUnseated: bindingScope(pod, snapshot) === 'scheduler',
    stages: [],
  };
  const addStage = (kept: Partial<Rules>[], avoidsSoftTaints: boolean): void => {
    const rules = mergeRules([profile.required, ofVolumes, ...kept]);
    group.stages.unshift({
      id: `${id} ${group.stages.length}`,
      group,
      rules,
      avoidsSoftTaints,
      relaxed: group.stages[0],
    });
  };
  addStage([], false);
  if (snapshot.policy.preferences === 'ignore') return group;
  if (hasSoftTaints) addStage([], true);
  for (const kept of preferenceSets(profile.preferred)) addStage(kept, hasSoftTaints);
  return group;
}

/** This many of the heaviest are tried in every combination, so that one that cannot be met spares the others. */
const COMBINED_PREFERENCES = 3;

/** The sets of preferences worth trying, the least wanted first. */
function preferenceSets<Preference>(heaviestFirst: readonly Preference[]): Preference[][] {
  let sets: Preference[][] = [[]];
  for (const preference of heaviestFirst.slice(0, COMBINED_PREFERENCES).reverse())
    sets = [...sets, ...sets.map((lighter) => [preference, ...lighter])];
  for (let count = COMBINED_PREFERENCES + 1; count <= heaviestFirst.length; count++)
    sets.push(heaviestFirst.slice(0, count));
  return sets.slice(1);
}

function byUrgency(a: Group, b: Group): number {
  const isTied = (group: Group): number =>
    Number(group.stages.at(-1)?.rules.node.some((clause) => clause.source === 'volume'));
  return (
    b.profile.priority - a.profile.priority ||
    isTied(b) - isTied(a) ||
    bulkOf(b.needs) - bulkOf(a.needs) ||
    compareText(a.id, b.id)
  );
}
