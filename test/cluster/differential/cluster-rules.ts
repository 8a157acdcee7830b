// Cases for the rules that look beyond the node: at other pods, and at volumes.
import { EBS, HOST, mounts, ZONE, zone } from '../../shared/scheduling/builders.ts';

const STORAGE = 'storage.k8s.io/v1';
const required = (terms) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });
const labelsOf = (c) => ({ app: c.pick('web', 'web', 'web', 'db'), revision: c.pick('1', '1', '2') });

function selector(c) {
  const web = { matchLabels: { app: 'web' } };
  const notDb = { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['db'] }] };
  return c.pick(web, web, web, web, web, notDb, notDb, {}, undefined);
}

/** The target is in area 0, unless it is in none. Every node has the label `mine`, but for some of the others. */
function addNeighbours(c) {
  const { labels } = c.target.metadata;
  Object.assign(labels, { [c.area]: c.sometimes('0', 0.93), [c.rack]: '0', mine: c.id });
  c.several([1, 2, 3], () => {
    const place = { [c.area]: c.pick('0', '1', '1', '2', undefined), [c.rack]: c.pick('0', '1', '1', undefined) };
    const neighbour = c.addNode({ ...place, mine: c.sometimes(c.id, 0.6) });
    neighbour.spec.taints = c.sometimes([{ key: 'dedicated', effect: 'NoSchedule' }], 0.4);
  });
}

/** Where the options decide: two peers in the target's area, and a nearly even count elsewhere. */
function spread(optionsOf) {
  return (c) => {
    addNeighbours(c);
    const other = c.addNamespace(`${c.id}-other`);
    const boundPod = () => ({
      labels: labelsOf(c),
      namespace: c.sometimes(other, 0.1),
      isTerminating: c.sometimes(true, 0.1),
    });
    for (const node of c.nodes)
      c.several(node === c.target ? [1, 2, 3, 3] : [0, 0, 1, 2], () => c.addBoundPod(node, boundPod()));
    const keys = c.pick([c.area], [c.area], [c.area, c.rack], [HOST, c.area]);
    const constraints = keys.map((topologyKey) => {
      const base = { topologyKey, maxSkew: c.pick(1, 1, 1, 2), whenUnsatisfiable: 'DoNotSchedule' };
      return { ...base, labelSelector: selector(c), ...optionsOf(c) };
    });
    const nodeSelector = c.sometimes({ mine: c.id });
    c.ask({ labels: labelsOf(c), nodeSelector, topologySpreadConstraints: constraints });
  };
}

function affinity(roles) {
  return (c) => {
    addNeighbours(c);
    const other = c.addNamespace(`${c.id}-other`, { [c.id]: 'yes' });
    const term = () => {
      const labelSelector = selector(c);
      const reach = c.pick(...[{}, {}, {}, { namespaces: [other] }, { namespaces: [c.id, other] }], {
        namespaceSelector: { matchLabels: { [c.id]: 'yes' } },
        namespaces: c.sometimes([c.id]),
      });
      const keys =
        labelSelector && c.sometimes({ [c.pick('matchLabelKeys', 'mismatchLabelKeys')]: ['revision'] }, 0.25);
      // Every namespace is safe to select only on a key that no other case has.
      const everywhere = c.sometimes({ topologyKey: c.area, namespaceSelector: {} }, 0.15);
      return { topologyKey: c.pick(c.area, c.area, c.rack, HOST), labelSelector, ...reach, ...keys, ...everywhere };
    };
    const rules = (kind) => kind && { [kind]: required(c.several([1, 1, 2], term)) };
    c.several([1, 2, 3, 4], () =>
      c.addBoundPod(c.pick(c.target, c.target, ...c.nodes), {
        labels: labelsOf(c),
        namespace: c.sometimes(other, 0.25),
        isTerminating: c.sometimes(true, 0.15),
        affinity: rules(roles.boundPods),
      }),
    );
    c.ask({ labels: labelsOf(c), affinity: rules(roles.asked) });
  };
}

function addClaim(c, spec, annotations) {
  const size = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const metadata = { namespace: c.id, annotations };
  return c.add('PersistentVolumeClaim', `claim-${c.objects.length}`, { metadata, spec: { ...size, ...spec } });
}

function addVolume(c, { labels, driver = EBS, accessModes = ['ReadWriteOnce'], nodeAffinity, claimRef } = {}) {
  const name = `${c.id}-v${c.objects.length}`;
  const claim = addClaim(c, { volumeName: name, accessModes }, { 'pv.kubernetes.io/bind-completed': 'yes' });
  const spec = {
    capacity: { storage: '1Gi' },
    accessModes,
    csi: { driver, volumeHandle: name },
    nodeAffinity,
    claimRef,
  };
  c.add('PersistentVolume', name, { metadata: { labels }, spec });
  return claim;
}

function addUnboundClaim(c, fields) {
  const storageClass = { provisioner: EBS, volumeBindingMode: 'WaitForFirstConsumer', ...fields };
  return addClaim(c, {
    storageClassName: c.add('StorageClass', `${c.id}-s${c.objects.length}`, storageClass, STORAGE),
  });
}

function volumeZones(c) {
  const zones = () => c.pick(['a'], ['a'], ['b'], ['b'], ['a', 'c']).map(zone);
  const term = () => ({ matchExpressions: [{ key: ZONE, operator: 'In', values: zones() }] });
  const older = 'failure-domain.beta.kubernetes.io/zone';
  if (c.random() < 0.15)
    Object.assign(c.target.metadata.labels, { [ZONE]: undefined, [older]: c.sometimes(zone('a')) });
  // A volume that names another claim leaves this one Lost.
  const claimRef = c.sometimes({ namespace: c.id, name: 'other' }, 0.15);
  const volume = () =>
    c.random() < 0.6
      ? addVolume(c, { claimRef, nodeAffinity: { required: { nodeSelectorTerms: c.several([1, 1, 2], term) } } })
      : addVolume(c, { labels: { [c.pick(ZONE, older)]: zones().join('__') } });
  c.ask(mounts(...c.several([1, 1, 2], volume)));
}

function unboundClaims(c) {
  const topology = () => ({ matchLabelExpressions: [{ key: ZONE, values: [zone(c.pick('a', 'b'))] }] });
  const fields = c.pick(
    ...[{}, { volumeBindingMode: 'Immediate' }, { provisioner: 'kubernetes.io/no-provisioner' }],
    ...c.several([4], () => ({ allowedTopologies: [topology()] })),
  );
  c.ask(mounts(c.random() < 0.1 ? 'missing' : addUnboundClaim(c, fields)));
}

function attachments(c) {
  const { name } = c.target.metadata;
  const drivers = [{ name: EBS, nodeID: name, allocatable: c.sometimes({ count: c.pick(1, 2, 2, 3) }, 0.9) }];
  c.add('CSINode', name, { spec: { drivers } }, STORAGE);
  const volume = () => addVolume(c, { driver: c.sometimes('efs.csi.aws.com', 0.15) });
  const held = c.several([1, 2, 2], volume);
  for (const claim of held) c.addBoundPod(c.target, { ...mounts(claim), isTerminating: c.sometimes(true, 0.2) });
  const fresh = () => (c.random() < 0.25 ? addUnboundClaim(c) : volume());
  c.ask(mounts(...c.several([0, 1, 1, 2], fresh), ...held.slice(0, c.pick(0, 1))));
}

function exclusiveClaims(c) {
  const claim = addVolume(c, { accessModes: [c.sometimes('ReadWriteOncePod', 0.75) ?? 'ReadWriteOnce'] });
  const state = c.pick({}, {}, { isTerminating: true }, { status: { phase: 'Succeeded' } });
  c.addBoundPod(c.pick(c.target, c.addNode()), { ...mounts(claim), ...state });
  c.ask(mounts(claim));
}

export const CLUSTER_RULES = {
  spread: spread(() => ({})),
  'spread with minDomains': spread((c) => ({ minDomains: c.pick(1, 2, 3) })),
  'spread with matchLabelKeys': spread(() => ({
    labelSelector: { matchLabels: { app: 'web' } },
    matchLabelKeys: ['revision'],
  })),
  'spread with inclusion policies': spread((c) => ({
    labelSelector: { matchLabels: { app: 'web' } },
    nodeAffinityPolicy: c.pick('Honor', 'Ignore'),
    nodeTaintsPolicy: c.pick('Honor', 'Honor', 'Ignore'),
  })),
  'pod affinity': affinity({ asked: 'podAffinity' }),
  'own anti-affinity': affinity({ asked: 'podAntiAffinity' }),
  "others' anti-affinity": affinity({ boundPods: 'podAntiAffinity' }),
  'volume zones': volumeZones,
  'unbound claims': unboundClaims,
  'attachment limits': attachments,
  ReadWriteOncePod: exclusiveClaims,
};
