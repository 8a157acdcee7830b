import type { Cache } from '../model/cache.ts';
import { BoundedCache, remember } from '../model/cache.ts';
import { hashOf } from '../model/hash.ts';
import type { Labels, Pod, PodSpec, Toleration } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { controllerOf, namespaceOf } from '../model/pods.ts';
import type { Resources } from '../model/resources.ts';
import type { PodProblem } from './misfit.ts';
import { type HostPort, hostPortsOf } from './ports.ts';
import { containersOf, quantityProblem, requestsOfSpec } from './requests.ts';
import { mergeRules, podTermsOf, preferredRules, type Rules, requiredRules } from './rules.ts';
import { sameData } from './same-data.ts';

/** What decides where a pod may run, but for its volumes. Replicas share one. */
export interface PodInfo {
  id: string;
  requests: Resources;
  ports: HostPort[];
  tolerations: Toleration[];
  priority: number;
  required: Rules;
  preferred: Partial<Rules>[];
  /** Why no node can be planned for it, if so. */
  problem?: PodProblem;
}

/** Labels that tell a pod from its siblings: set per replica, or copied from the node at binding. */
export const PERSONAL_LABELS: readonly string[] = [
  'statefulset.kubernetes.io/pod-name',
  'apps.kubernetes.io/pod-index',
  'batch.kubernetes.io/job-completion-index',
  LABEL.zone,
  LABEL.region,
];

const profilesByText = new BoundedCache<PodInfo>();
/** Each controller's latest. Comparing with it is several times cheaper than making the text. */
const profilesByOwner = new BoundedCache<{ traits: unknown[]; profile: PodInfo }>();

export function podInfoOf(pod: Pod, cache: Cache): PodInfo {
  return cache.get(podInfoOf, pod, () => findProfile(pod));
}

function findProfile(pod: Pod): PodInfo {
  const traits = traitsOf(pod);
  const owner = controllerOf(pod)?.uid ?? '';
  let sibling = profilesByOwner.get(owner);
  if (!sibling || !sameData(sibling.traits, traits)) {
    sibling = { traits, profile: remember(profilesByText, JSON.stringify(traits), () => readProfile(pod)) };
    profilesByOwner.set(owner, sibling);
  }

  return sibling.profile;
}

/** Cheap, and equal only for equal profiles. It spares all but one replica the real work. */
function traitsOf(pod: Pod): unknown[] {
  const { spec } = pod;
  const shared = sharedLabels(pod);
  return [
    spec.affinity,
    spec.topologySpreadConstraints,
    namespaceOf(pod),
    shared !== pod.metadata.labels && mergesPersonalLabels(spec) ? pod.metadata.labels : shared,
    containersOf(spec).map((container) => [container.resources, container.ports, container.restartPolicy]),
    spec.initContainers?.length,
    spec.resources,
    spec.overhead,
    spec.nodeSelector,
    spec.tolerations,
    spec.hostNetwork,
    spec.os?.name,
    spec.priority,
    spec.schedulerName,
    spec.resourceClaims?.length,
  ];
}

function mergesPersonalLabels({ affinity, topologySpreadConstraints }: PodSpec): boolean {
  if (!affinity && !topologySpreadConstraints) return false;
  const rules = JSON.stringify([affinity, topologySpreadConstraints]);
  return rules.includes('LabelKeys') && PERSONAL_LABELS.some((key) => rules.includes(key));
}

function readProfile(pod: Pod): PodInfo {
  const { spec } = pod;
  const facts = {
    requests: requestsOfSpec(spec),
    ports: hostPortsOf(spec),
    tolerations: spec.tolerations ?? [],
    priority: spec.priority ?? 0,
    required: requiredRules(pod),
    preferred: preferredRules(pod),
    problem: spec.resourceClaims?.length ? ({ kind: 'resource-claims' } as const) : quantityProblem(spec),
  };
  // Claims store this hash, so it is made from the pod's own fields and not from our reading of them.
  const id = hashOf([
    namespaceOf(pod),
    sharedLabels(pod),
    facts.requests,
    facts.ports.map(({ port, protocol, address }) => [port, protocol, address]),
    facts.tolerations,
    facts.priority,
    spec.nodeSelector ?? {},
    spec.affinity ?? {},
    spec.topologySpreadConstraints ?? [],
    spec.schedulerName ?? 'default-scheduler',
    facts.problem !== undefined,
    ...(spec.os ? [spec.os.name] : []),
  ]);
  return { id, ...facts };
}

/** The personal labels that a pod's rules select other pods by. */
export function personalLabelsSelected(profile: PodInfo): string[] {
  const terms = podTermsOf(mergeRules([profile.required, ...profile.preferred]));
  return PERSONAL_LABELS.filter((key) => terms.some((term) => term.selector.id.includes(key)));
}

function sharedLabels(pod: Pod): Labels {
  const labels = pod.metadata.labels ?? {};
  if (!PERSONAL_LABELS.some((key) => key in labels)) return labels;
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !PERSONAL_LABELS.includes(key)));
}
