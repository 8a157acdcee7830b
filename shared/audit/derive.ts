// What a fresh plan needs and the cluster may lack: pools for nodes that have none, and DaemonSets for their pods.

import { currentLabelName, typeLabels, WELL_KNOWN_LABELS } from '../catalog/labels.ts';
import { groupBy, pickEntries } from '../model/collections.ts';
import { canonicalJson } from '../model/hash.ts';
import type { EC2NodeClass, NodePool } from '../model/karpenter.ts';
import type { DaemonSet, Labels, Pod, PodSpec, Requirement, Taint } from '../model/kube.ts';
import { LABEL } from '../model/names.ts';
import { controllerOf, keyOf } from '../model/pods.ts';
import { parseResources } from '../model/resources.ts';
import { daemonKeyOf } from '../scheduling/daemons.ts';
import type { PriceSources } from '../snapshot/prices.ts';
import { instanceTypeOf } from '../snapshot/prices.ts';
import type { ClusterObjects, Sources } from '../snapshot/types.ts';
import type { Unit } from './census.ts';

const AWS = 'karpenter.k8s.aws/';
const CATEGORY = `${AWS}instance-category`;
const GENERATION = `${AWS}instance-generation`;
const DEVICE_LABELS = [`${AWS}instance-gpu-name`, `${AWS}instance-accelerator-name`];
/** No burstable or specialised type stands in for a node that is not one. */
const GENERAL_CATEGORIES = ['c', 'm', 'r'];
const OLDEST_GENERATION = 5;
/** The name of the derived class, and the start of each derived pool's. */
export const DERIVED = 'derived-by-audit';
const PASSING_TAINT =
  /^(node\.(cloudprovider\.)?kubernetes\.io\/|karpenter\.sh\/|dovetail\/next-to-go$)|ClusterAutoscaler$/;
const RESERVED_LABEL = /^kubernetes\.io\/hostname$|(^|\.)karpenter\.(sh|k8s\.aws)\//;
const DEFAULT_DISK_GIB = 20;

/** A node's labels, with those that it would have if Dovetail had launched it. */
export function completeLabels(unit: Unit, sources: PriceSources): Labels {
  const type = instanceTypeOf(sources, { [LABEL.instanceType]: unit.instanceType ?? '' });
  const own = unit.node?.metadata.labels;
  return { ...(type && typeLabels(type, sources.catalog.region)), ...own, [LABEL.capacityType]: unit.capacityType };
}

/** Nothing says that a pod's images, or its owners, would accept another architecture, market or GPU. */
export function keptLabels(labels: Labels, usesDevices: boolean): Labels {
  const keys = [LABEL.arch, LABEL.capacityType, ...(usesDevices ? DEVICE_LABELS : [])];
  return pickEntries(labels, (_, key) => keys.includes(key));
}

/** One pool for each distinct architecture, market, device, set of taints and set of labels that some pod looks at. */
export function derivePools(
  units: readonly Unit[],
  sources: Sources,
): Pick<ClusterObjects, 'nodePools' | 'nodeClasses'> {
  if (units.length === 0) return { nodePools: [], nodeClasses: [] };
  const consulted = consultedLabels(sources.objects);
  const isCustom = (key: string): boolean => !WELL_KNOWN_LABELS.has(currentLabelName(key)) && !RESERVED_LABEL.test(key);
  const described = units.map((unit) => {
    const all = completeLabels(unit, sources);
    const labels = pickEntries(all, (_, key) => consulted.has(key) && isCustom(key));
    return { all, kind: { labels, kept: keptLabels(all, true), taints: lastingTaints(unit) } };
  });
  const nodePools = [...groupBy(described, ({ kind }) => canonicalJson(kind)).values()].flatMap((alike, index) =>
    alike.slice(0, 1).map(({ kind: { labels, kept, taints } }): NodePool => {
      const nodeClassRef = { group: 'karpenter.k8s.aws', kind: 'EC2NodeClass', name: DERIVED };
      const requirements = requirementsFor(
        kept,
        alike.map(({ all }) => all),
      );
      return {
        metadata: { name: `${DERIVED}-${index + 1}` },
        spec: { template: { metadata: { labels }, spec: { nodeClassRef, taints, requirements } } },
      };
    }),
  );
  return { nodePools, nodeClasses: [deriveClass(units)] };
}

function requirementsFor(kept: Labels, nodes: readonly Labels[]): Requirement[] {
  const categories = new Set([...GENERAL_CATEGORIES, ...nodes.flatMap((labels) => labels[CATEGORY] ?? [])]);
  const oldest = Math.min(OLDEST_GENERATION, ...nodes.map((labels) => Number(labels[GENERATION]) || Infinity));
  return [
    ...Object.entries(kept).map(([key, value]): Requirement => ({ key, operator: 'In', values: [value] })),
    { key: CATEGORY, operator: 'In', values: [...categories].sort() },
    { key: GENERATION, operator: 'Gt', values: [String(oldest - 1)] },
  ];
}

function lastingTaints({ node }: Unit): Taint[] {
  return (node?.spec?.taints ?? [])
    .filter(({ key }) => !PASSING_TAINT.test(key))
    .map(({ key, value, effect }) => ({ key, effect, ...(value && { value }) }));
}

function consultedLabels({ pods, daemonSets }: ClusterObjects): Set<string> {
  const keys = new Set<string>();
  for (const spec of [...pods.map((pod) => pod.spec), ...daemonSets.map((each) => each.spec.template.spec)]) {
    for (const key in spec.nodeSelector) keys.add(key);
    const rules = JSON.stringify([spec.affinity, spec.topologySpreadConstraints]);
    for (const [, key = ''] of rules.matchAll(/"(?:key|topologyKey)":"([^"]+)"/g)) keys.add(key);
  }
  return keys;
}

function deriveClass(units: readonly Unit[]): EC2NodeClass {
  const disks = units.map(({ node }) => parseResources(node?.status?.capacity)['ephemeral-storage'] ?? 0);
  const diskGib = Math.max(DEFAULT_DISK_GIB, Math.ceil(Math.max(...disks) / 1024 ** 3));
  const zones = [...new Set(units.flatMap(({ zone }) => zone ?? []))].sort();
  const selectors = [{ tags: { [DERIVED]: 'true' } }];
  return {
    metadata: { name: DERIVED },
    spec: {
      role: DERIVED,
      amiSelectorTerms: [{ alias: 'al2023@latest' }],
      subnetSelectorTerms: selectors,
      securityGroupSelectorTerms: selectors,
      blockDeviceMappings: [{ deviceName: '/dev/xvda', ebs: { volumeSize: `${diskGib}Gi` } }],
    },
    ...(zones.length > 0 && { status: { subnets: zones.map((zone) => ({ id: zone, zone })) } }),
  };
}

/** A dump of nodes and pods alone still shows what each new node would have to run. */
export function deriveDaemonSets({ pods, daemonSets }: ClusterObjects): DaemonSet[] {
  const known = new Set(daemonSets.map(keyOf));
  return [...groupBy(pods, daemonKeyOf)].flatMap(([key, [pod]]) =>
    key && pod && !known.has(key) ? daemonSetOf(pod) : [],
  );
}

function daemonSetOf(pod: Pod): DaemonSet {
  const { namespace, labels } = pod.metadata;
  // The controller has replaced the template's node affinity with one for this pod's node.
  const spec: PodSpec = { ...pod.spec, nodeName: undefined, affinity: undefined };
  return {
    metadata: { name: controllerOf(pod)?.name ?? '', namespace },
    spec: { template: { metadata: { labels }, spec } },
  };
}
