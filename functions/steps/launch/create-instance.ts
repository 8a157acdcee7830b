import { isSameOffering, labelsOfOffering } from '../../../shared/catalog/offerings.ts';
import { withReservationAndGroup } from '../../../shared/catalog/reservations/refs.ts';
import { tenancyLabels } from '../../../shared/launch/tenancy.ts';
import type { Obstacle } from '../../../shared/lifecycle/initialization.ts';
import {
  availableOfferings,
  isDuplicate,
  markUnavailable,
  NO_CAPACITY_MS,
} from '../../../shared/lifecycle/ledger-changes.ts';
import { claimSummary } from '../../../shared/lifecycle/summaries.ts';
import type { Offering, OfferingRef, SizedType } from '../../../shared/model/catalog.ts';
import { damageOf, type LaunchRecord, launchRecordOf, orderOf } from '../../../shared/model/claim-records.ts';
import { pickEntries } from '../../../shared/model/collections.ts';
import { isTrue } from '../../../shared/model/conditions.ts';
import type { EC2NodeClass, NodeClaim } from '../../../shared/model/karpenter.ts';
import type { Condition } from '../../../shared/model/kube.ts';
import { ANNOTATION, LABEL } from '../../../shared/model/names.ts';
import { isDeleting } from '../../../shared/model/pods.ts';
import { formatResources } from '../../../shared/model/resources.ts';
import { typesOfClass } from '../../../shared/snapshot/pool-template.ts';
import { problemOfClass } from '../../../shared/snapshot/pools.ts';
import type { FleetRequest, Instance } from '../../adapters/compute.ts';
import { normal } from '../../adapters/kube/events.ts';
import { NODE_CLAIMS, NODE_CLASSES } from '../../adapters/kube/kinds.ts';
import { readLedger, updateLedger } from '../../adapters/kube/ledger.ts';
import { done, type Result, stop, wait } from '../result.ts';
import { recordClaimEvent, type Step, type StepContext, setConditions } from '../step.ts';
import { failLaunch, launchStep, NO_CAPACITY, UNREADABLE } from './launch-step.ts';

/** With the waits between them, about three minutes of throttling or of a profile that EC2 cannot see. */
const MOST_ATTEMPTS = 10;
const LONGEST_RETRY_SECONDS = 30;

type Progress = LaunchRecord<FleetRequest>;

export const createInstance: Step = launchStep(async (context, claim) => {
  if (isTrue(claim, 'Launched')) return done('The instance exists');
  const message = damageOf(claim);
  if (message) return failLaunch(context, claim, 'Launched', { reason: UNREADABLE, message });
  const progress = launchRecordOf<FleetRequest>(claim);
  if (progress.providerId) return reportLaunched(context, claim, progress);
  return progress.request ? send(context, claim, progress, progress.request) : prepare(context, claim, progress);
});

async function prepare(context: StepContext, claim: NodeClaim, progress: Progress): Promise<Result> {
  const { name } = claim.spec.nodeClassRef;
  const [nodeClass, ledger] = await Promise.all([context.kube.get(NODE_CLASSES, { name }), readLedger(context.kube)]);
  if (isDuplicate(ledger, claim)) return stop('A planner that had stalled made this claim twice');
  const problem = problemOfClass({}, name, nodeClass);
  if (!nodeClass || problem)
    return failLaunch(context, claim, 'Launched', { reason: 'NodeClassNotReady', message: problem ?? '' });

  // Since the plan, EC2 may have refused some of them to another claim, or begun to reclaim them.
  const ordered = orderedOfferings(claim, progress);
  const offerings = availableOfferings(ledger, ordered, context.ports.clock.now());
  if (offerings.length === 0) return fallBack(context, claim, progress, 'EC2 is short of each of its offerings');
  const prepared = await context.compute.prepareLaunch({
    claim,
    nodeClass,
    offerings,
    catalog: await context.catalog(),
    cluster: context.facts,
    token: `${claim.metadata.uid}-${progress.attempt}`,
  });
  if (prepared.kind === 'refused' && (prepared.unavailable?.length || ordered[0]?.reservationId)) {
    await markNoCapacity(context, offerings);
    return fallBack(context, claim, progress, prepared.message);
  }
  if (prepared.kind === 'refused')
    return failLaunch(context, claim, 'Launched', { reason: 'LaunchRefused', message: prepared.message });

  // Another run of this step may have saved its request first. Whichever is stored is the one to send.
  const saved = await advance(context, claim, progress, {
    ...progress,
    request: prepared.request,
    network: networkOf(nodeClass, prepared.request),
  });
  if (!saved || isDeleting(saved)) return stop('The claim is being deleted');
  const stored = launchRecordOf<FleetRequest>(saved);
  return stored.request ? send(context, saved, stored, stored.request) : wait(0, 'Another run of this step got ahead');
}

function orderedOfferings(claim: NodeClaim, { usesFallback }: Progress): Offering[] {
  const order = orderOf(claim);
  return (usesFallback ? order?.fallback : order?.offerings) ?? [];
}

function networkOf({ status }: EC2NodeClass, request: FleetRequest): Progress['network'] {
  const used = new Set(
    request.LaunchTemplateConfigs?.flatMap((config) => config.Overrides?.map((override) => override.SubnetId)),
  );
  return {
    subnets: Object.fromEntries(
      (status?.subnets ?? []).filter(({ id }) => used.has(id)).map(({ zone, id }) => [zone, id]),
    ),
    securityGroups: (status?.securityGroups ?? []).map(({ id }) => id),
  };
}

/** Stores the next record, unless another run has moved on from `from`, or the claim is being deleted. */
function advance(context: StepContext, claim: NodeClaim, from: Progress, to: Progress): Promise<NodeClaim | undefined> {
  return context.kube.update(NODE_CLAIMS, claim, (current) => {
    const stored = launchRecordOf(current);
    const isUnchanged = stored.attempt === from.attempt && !stored.providerId && !stored.request === !from.request;
    return isUnchanged && !(to.request && isDeleting(current))
      ? { metadata: { annotations: { [ANNOTATION.launch]: JSON.stringify(to) } } }
      : undefined;
  });
}

async function send(
  context: StepContext,
  claim: NodeClaim,
  progress: Progress,
  request: FleetRequest,
): Promise<Result> {
  const result = await context.compute.launch(request);
  const [ordered] = orderedOfferings(claim, progress);
  const unavailable =
    'unavailable' in result ? result.unavailable.map((each) => withReservationAndGroup(ordered, each)) : [];
  if (result.kind === 'launched') {
    const instance = { ...result.instance, ...withReservationAndGroup(ordered, result.instance) };
    const recorded = await recordInstance(context, claim, progress, instance);
    await markNoCapacity(context, unavailable);
    return recorded;
  }

  const next = nextAttempt(progress);
  if (result.kind === 'try-again' && next.attempt < MOST_ATTEMPTS) {
    await advance(context, claim, progress, next);
    const seconds = Math.min(2 ** progress.attempt, LONGEST_RETRY_SECONDS) * (0.5 + context.ports.random());
    return wait(seconds, result.message);
  }
  // Whatever is wrong with a reservation must not make the pool back off, as the next plan uses its other offerings.
  const reserved = ordered?.reservationId ? [ordered] : [];
  if (result.kind !== 'no-capacity' && reserved.length === 0)
    return giveUp(context, claim, progress, { reason: 'LaunchRefused', message: result.message });
  await markNoCapacity(context, unavailable.length > 0 ? unavailable : reserved);
  return fallBack(context, claim, progress, result.message);
}

function nextAttempt({ attempt, usesFallback }: Progress): Progress {
  return { version: 1, attempt: attempt + 1, usesFallback };
}

async function fallBack(context: StepContext, claim: NodeClaim, progress: Progress, message: string): Promise<Result> {
  if (progress.usesFallback || !orderOf(claim)?.fallback.length)
    return giveUp(context, claim, progress, { reason: NO_CAPACITY, message });
  await advance(context, claim, progress, { ...nextAttempt(progress), usesFallback: true });
  return wait(0, `Spot has no capacity, so On-Demand is next: ${message}`);
}

async function giveUp(context: StepContext, claim: NodeClaim, progress: Progress, cause: Obstacle): Promise<Result> {
  const result = await failLaunch(context, claim, 'Launched', cause);
  // Without a saved request, Terminate knows that there is no instance to wait for.
  await advance(context, claim, progress, nextAttempt(progress));
  return result;
}

async function markNoCapacity(context: StepContext, offerings: readonly OfferingRef[]): Promise<void> {
  if (offerings.length === 0) return;
  await updateLedger(context.kube, (ledger) =>
    markUnavailable(ledger, offerings, context.ports.clock.now() + NO_CAPACITY_MS),
  );
}

async function sizedTypeOf(
  context: StepContext,
  claim: NodeClaim,
  name: string | undefined,
): Promise<SizedType | undefined> {
  const [nodeClass, ledger, catalog] = await Promise.all([
    context.kube.get(NODE_CLASSES, { name: claim.spec.nodeClassRef.name }),
    readLedger(context.kube),
    context.catalog(),
  ]);
  return typesOfClass({ catalog, ledger, cache: context.ports.cache }, nodeClass).find((type) => type.name === name);
}

async function recordInstance(
  context: StepContext,
  claim: NodeClaim,
  { attempt, network }: Progress,
  instance: Instance & OfferingRef,
): Promise<Result> {
  const type = await sizedTypeOf(context, claim, instance.instanceType);
  const offering = type?.offerings.find((each) => isSameOffering(each, instance));
  const progress: Progress = {
    version: 1,
    attempt,
    providerId: `aws:///${instance.zone}/${instance.id}`,
    imageId: instance.imageId,
    network: network && { ...network, subnets: pickEntries(network.subnets, (_, zone) => zone === instance.zone) },
  };
  const labels = {
    ...type?.labels,
    ...offering?.labels,
    ...tenancyLabels(claim),
    [LABEL.instanceType]: instance.instanceType,
    ...labelsOfOffering(instance),
  };
  const annotations = {
    [ANNOTATION.launch]: JSON.stringify(progress),
    [ANNOTATION.order]: JSON.stringify({ ...orderOf(claim), offerings: [], fallback: [] }),
  };
  const recorded = await context.kube.update(NODE_CLAIMS, claim, (current) =>
    launchRecordOf(current).providerId ? undefined : { metadata: { labels, annotations } },
  );
  return recorded
    ? reportLaunched(context, recorded, progress, type)
    : stop('The claim is gone; the sweep ends its instance');
}

async function reportLaunched(
  context: StepContext,
  claim: NodeClaim,
  progress: Progress,
  known?: SizedType,
): Promise<Result> {
  const type = known ?? (await sizedTypeOf(context, claim, claim.metadata.labels?.[LABEL.instanceType]));
  const notJoined = { status: 'Unknown', reason: 'NodeNotFound', message: 'the node has not joined yet' } as const;
  const awaited = ['Registered', 'Initialized', 'Ready'].filter((each) => !isTrue(claim, each));
  const conditions = awaited.map((each): Condition => ({ type: each, ...notJoined }));
  await setConditions(context, claim, [{ type: 'Launched', status: 'True' }, ...conditions], {
    providerID: progress.providerId,
    imageID: progress.imageId,
    ...(progress.nodeName && { nodeName: progress.nodeName }),
    ...(type && { capacity: formatResources(type.capacity), allocatable: formatResources(type.allocatable) }),
  });
  const summary = claimSummary(claim);
  const message = `${progress.nodeName ? 'Took back' : 'Launched'} ${summary.instance}: ${summary.instanceType}, ${summary.capacityType}, ${summary.zone}`;
  await recordClaimEvent(context, claim, normal('Launched', message));
  return done(message, summary);
}
