// Promise 1: one claim never gets two instances, and one pod's need is never bought twice.

import { NODE_CLAIMS, NODES, PODS } from '../../functions/adapters/kube/kinds.ts';
import { orderOf } from '../../shared/model/claim-records.ts';
import { groupBy } from '../../shared/model/collections.ts';
import type { Pod } from '../../shared/model/kube.ts';
import { isBeingMigrated } from '../../shared/model/migration.ts';
import { ANNOTATION, TAG } from '../../shared/model/names.ts';
import type { NodeClaim } from '../../shared/model/node-claim.ts';
import { controllerOf, isDeleting, isFinished, keyOf } from '../../shared/model/pods.ts';
import type { Check, WorldView } from './check.ts';
import { instanceOfClaim, isClaimLeaving, isNodeLeaving, named, nodeOfInstance } from './queries.ts';

export function oneInstancePerClaim(): Check {
  const launched = new Map<string, string>();
  return {
    promise: 1,
    onLaunch({ id, tags }): string[] {
      const uid = tags[TAG.claimUid];
      if (!uid) return [];
      const first = launched.get(uid);
      launched.set(uid, id);
      return first ? [`Claim ${tags[TAG.nodeClaim]} got a second instance: ${id}, after ${first}`] : [];
    },
  };
}

/** A claim may be created by the planner after the one that decided on it, so several reads count. */
const READS_REMEMBERED = 3;

/**
 * An evicted pod's successor has a new name, so need is counted by workload: the seats on claims that have no node yet
 * may not outnumber the workload's pods that lacked a lasting place when the planner looked.
 */
export function oneSeatPerPod(world: WorldView): Check {
  const owners = new Map<string, string>();
  /** Pods whose seats nobody inherits: they were scaled away, or found room elsewhere. */
  const served = new Set<string>();
  const reads: Map<string, Pod[]>[] = [];

  function follow(before: Pod | undefined, after: Pod | undefined): void {
    if (after && !before) {
      owners.set(keyOf(after), ownerOf(after));
      served.delete(keyOf(after));
    }
    if (!before) return;
    const isGoing = !isDeleting(before) && (!after || isDeleting(after));
    const node = isGoing ? named(world, NODES, before.spec.nodeName) : undefined;
    if (isGoing && node && isNodeLeaving(node)) served.delete(keyOf(before));
    else if (isGoing || (!before.spec.nodeName && after?.spec.nodeName)) served.add(keyOf(before));
  }

  function seatsOf(claim: NodeClaim, isWanted: (pod: string) => boolean): { owner: string; shape: string }[] {
    return (orderOf(claim)?.seats ?? []).flatMap(({ shape, pods }) =>
      pods.filter(isWanted).map((pod) => ({ owner: owners.get(pod) ?? pod, shape })),
    );
  }

  function judge(bought: NodeClaim): string[] {
    const booting = world
      .objects(NODE_CLAIMS)
      .filter((claim) => !isClaimLeaving(claim) && !nodeOfInstance(world, instanceOfClaim(world, claim)));
    const moving = new Set(booting.flatMap((claim) => (orderOf(claim)?.move ? claim : [])));
    const unsettled = new Set(unsettledPods(world).map(keyOf));
    const seats = booting.flatMap((claim) =>
      seatsOf(claim, (pod) => moving.has(claim) || unsettled.has(pod) || !served.has(pod)),
    );
    const kinds = new Map(seatsOf(bought, () => true).map((seat) => [`${seat.owner} ${seat.shape}`, seat]));
    const pods = world.objects(PODS);
    return [...kinds.values()].flatMap(({ owner, shape }) => {
      const count = seats.filter((seat) => seat.owner === owner && seat.shape === shape).length;
      const isMoving = [...moving].some((claim) => seatsOf(claim, () => true).some((seat) => seat.owner === owner));
      // A move's pods still have their places, so any pod of the workload may be the one that a seat is for.
      const replicas = isMoving ? pods.filter((pod) => ownerOf(pod) === owner && !isFinished(pod)).length : 0;
      const need = Math.max(replicas, ...[...reads, podsInNeed(world)].map((read) => read.get(owner)?.length ?? 0));
      if (count <= need) return [];
      return [`Claim ${bought.metadata.name} brings the seats bought for ${owner} to ${count}, but it needs ${need}`];
    });
  }

  return {
    promise: 1,
    onCall(call): string[] {
      if (call.functionName !== 'plan' || call.operation !== 'list pods' || call.query?.has('continue')) return [];
      if (reads.push(podsInNeed(world)) > READS_REMEMBERED) reads.shift();
      return [];
    },
    onChange({ kind, before, after }): string[] {
      if (kind === PODS.kind) follow(before as Pod | undefined, after as Pod | undefined);
      return kind === NODE_CLAIMS.kind && after && !before ? judge(after as NodeClaim) : [];
    },
  };
}

function ownerOf(pod: Pod): string {
  const controller = controllerOf(pod);
  return controller ? `${controller.kind} ${pod.metadata.namespace}/${controller.name}` : `Pod ${keyOf(pod)}`;
}

function podsInNeed(world: WorldView): Map<string, Pod[]> {
  return groupBy(unsettledPods(world), ownerOf);
}

/** Pods without a node, or on one that is leaving. A terminating pod has a successor already, unless it is stateful. */
function unsettledPods(world: WorldView): Pod[] {
  const leavingClaims = world.objects(NODE_CLAIMS).filter(isClaimLeaving);
  const doomed = new Set(leavingClaims.map((claim) => claim.status?.nodeName));
  const staying = world
    .objects(NODES)
    .filter((node) => !isNodeLeaving(node) && !node.metadata.annotations?.[ANNOTATION.interruptedAt])
    .filter((node) => !isBeingMigrated(node, world.now()))
    .map((node) => node.metadata.name);
  const lasting = new Set(staying.filter((name) => !doomed.has(name)));
  return world.objects(PODS).filter((pod) => {
    if (isFinished(pod)) return false;
    if (isDeleting(pod)) return controllerOf(pod)?.kind === 'StatefulSet';
    return !lasting.has(pod.spec.nodeName ?? '');
  });
}
