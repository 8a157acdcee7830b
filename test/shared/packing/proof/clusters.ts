// Turns a sketch into the objects of a cluster.
import { whyNot } from '../../../../sandbox/scheduler/filters.ts';
import { builtInCatalog } from '../../../../shared/catalog/built-in.ts';
import { withAliases } from '../../../../shared/catalog/labels.ts';
import { DEFAULT_POLICY } from '../../../../shared/model/policy.ts';
import { daemonSet, node, nodePool, oneOf, ourNode, pod, snapshotOf } from '../../../builders.ts';
import {
  boundVolume,
  claim,
  csiNode,
  inZone,
  mounts,
  storageClass,
  withMetadata,
  ZONE,
  zone,
} from '../../scheduling/builders.ts';
import { CAPACITY_TYPE, RACK } from './sketches.ts';
import { boundTo, daemonPodsOn, viewOf } from './world.ts';

const SOME_TYPES = /^([cmr](5|6i|6a|7i|7g)|g5)\.(large|xlarge|2xlarge|4xlarge)$/;

/** Real types, but zones differ in price and some lack a type, so that no zone can stand in for another. */
const CATALOG = {
  ...builtInCatalog(),
  instanceTypes: builtInCatalog()
    .instanceTypes.filter(({ name }) => SOME_TYPES.test(name))
    .map((type, index) => ({
      ...type,
      offerings: type.offerings
        .filter((offering) => index % 7 > 0 || offering.zone !== zone('c'))
        .map((offering) => {
          const swing = offering.capacityType === 'spot' ? (index + offering.zone.charCodeAt(9)) % 3 : 0;
          return { ...offering, pricePerHour: offering.pricePerHour * (1 + swing / 20) };
        }),
    })),
};

const STORAGE_CLASSES = [
  storageClass('unbound'),
  storageClass('zonal', { allowedTopologies: [{ matchLabelExpressions: [{ key: ZONE, values: [zone('b')] }] }] }),
];

export function snapshotFrom(sketch, reorder = (objects) => objects) {
  const policy = { ...DEFAULT_POLICY, ...sketch.policy };
  return snapshotOf(reorder(objectsOf(sketch)), { catalog: CATALOG, policy });
}

function objectsOf({ pools, daemons = [], nodes = [], workloads }) {
  const objects = [...STORAGE_CLASSES, ...pools.map(poolOf), ...daemons.map(daemonOf), ...nodes.flatMap(nodeOf)];
  const hosts = objects.filter(({ kind }) => kind === 'Node');
  const runIfItFits = (candidate, host) => {
    const open = { ...host, spec: { taints: host.spec.taints?.filter(({ key }) => !key.startsWith('karpenter')) } };
    if (!whyNot(candidate, open, viewOf(objects))) objects.push(boundTo(candidate, host));
  };
  const daemonSets = objects.filter(({ kind }) => kind === 'DaemonSet');
  for (const host of hosts) for (const each of daemonPodsOn(host, daemonSets)) runIfItFits(each, host);
  for (const [index, workload] of workloads.entries()) {
    const replica = (number, revision) => {
      const { volumes, storage } = volumesOf(workload, `w${index}-${number}`, number);
      objects.push(...storage);
      return replicaOf(workload, `w${index}`, number, { revision, volumes, workloads });
    };
    for (let number = 0; number < workload.replicas; number++) objects.push(replica(number, 'new'));
    if (hosts.length === 0 || (workload.volumes && workload.volumes.kind !== 'bound')) continue;
    for (const [number, at] of (workload.runsOn ?? []).entries())
      runIfItFits(replica(100 + number, 'old'), hosts[at % hosts.length]);
  }
  return JSON.parse(JSON.stringify(objects));
}

function poolOf({ capacityTypes, weight, limits, taint, labels, racks, zones, types, minValues }, index) {
  const requirements = [
    oneOf(CAPACITY_TYPE, ...capacityTypes),
    types,
    zones && oneOf(ZONE, ...zones),
    racks && oneOf(RACK, ...racks),
    minValues && { ...minValues, operator: 'Exists' },
  ].filter(Boolean);
  return nodePool({ name: `p${index}`, requirements, weight, limits, labels, template: { taints: taint && [taint] } });
}

function daemonOf({ cpu, nodeSelector, isPicky, port, tier }, index) {
  const object = daemonSet(`d${index}`, { cpu, nodeSelector, ...(isPicky && { tolerations: [] }) });
  const { metadata, spec } = object.spec.template;
  metadata.labels = { ...metadata.labels, tier };
  spec.containers[0].ports = portsOf(port && port + index);
  return object;
}

function nodeOf({ letter, cpu, state, taint, labels, volumeLimit }, index) {
  const name = `n${index}`;
  const taints = [
    taint,
    state === 'cordoned' && { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' },
    state === 'leaving' && { key: 'karpenter.sh/disrupted', effect: 'NoSchedule' },
  ].filter(Boolean);
  const options = {
    labels: withAliases({ ...inZone(letter), ...labels }),
    allocatable: { cpu },
    taints,
    unschedulable: state === 'cordoned',
  };
  const isOurs = state === 'ours' || state === 'leaving';
  return [isOurs ? ourNode(name, { ...options, pool: 'p0' }) : node(name, options), csiNode(name, volumeLimit)].flat();
}

const portsOf = (port) => port && [{ containerPort: port, hostPort: port }];

function volumesOf({ volumes: sketch, namespace = 'default' }, podName, number) {
  if (!sketch) return { storage: [] };
  const names = Array.from({ length: sketch.count }, (_, index) => `${podName}-v${index}`);
  const storage = names
    .flatMap((name) =>
      sketch.kind === 'bound'
        ? boundVolume(name, 'abc'[(sketch.from + number) % 3])
        : claim(name, { storageClassName: sketch.kind }),
    )
    .map((object) => (object.kind === 'PersistentVolume' ? object : withMetadata(object, { namespace })));
  return { ...mounts(...names), storage };
}

function replicaOf(workload, app, number, { revision, volumes, workloads }) {
  const { cpu, memory, requests, tier, namespace, priority, nodeSelector, tolerations } = workload;
  const labelSelector = (target) => ({
    matchLabels: target === 'tier' ? { tier } : { app: target === 'self' ? app : `w${target % workloads.length}` },
  });
  const podAffinityOf = (sketches) => {
    const terms = (soft) =>
      sketches
        .filter(({ isSoft }) => Boolean(isSoft) === soft)
        .map(({ topologyKey, target, reach }) => ({ topologyKey, labelSelector: labelSelector(target), ...reach }));
    return {
      requiredDuringSchedulingIgnoredDuringExecution: terms(false),
      preferredDuringSchedulingIgnoredDuringExecution: terms(true).map((term) => ({
        weight: 5,
        podAffinityTerm: term,
      })),
    };
  };
  const object = pod(`${app}-${number}`, {
    ...{ cpu, memory, requests, namespace, priority, nodeSelector, tolerations, volumes },
    labels: { app, tier, revision },
    affinity: {
      nodeAffinity: nodeAffinityOf(workload),
      podAffinity: workload.near && podAffinityOf(workload.near),
      podAntiAffinity: workload.awayFrom && podAffinityOf(workload.awayFrom),
    },
    topologySpreadConstraints: workload.spreads?.map(({ target, isSoft, minDomains, ...rest }) => ({
      ...rest,
      labelSelector: labelSelector(target),
      whenUnsatisfiable: isSoft ? 'ScheduleAnyway' : 'DoNotSchedule',
      minDomains: isSoft ? undefined : minDomains,
    })),
  });
  object.spec.containers[0].ports = portsOf(workload.port);
  return object;
}

function nodeAffinityOf({ nodeTerms, nodePreference }) {
  return {
    requiredDuringSchedulingIgnoredDuringExecution: nodeTerms && {
      nodeSelectorTerms: nodeTerms.map((matchExpressions) => ({ matchExpressions })),
    },
    preferredDuringSchedulingIgnoredDuringExecution: nodePreference && [
      { weight: 10, preference: { matchExpressions: [nodePreference] } },
    ],
  };
}
