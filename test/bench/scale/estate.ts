// A settled fleet of Dovetail's own nodes with 30 pods each, and the changes that go on in it.
import { builtInCatalog } from '../../../shared/catalog/built-in.ts';
import { podsHashOf } from '../../../shared/guards/consolidate-after.ts';
import { timestamp } from '../../../shared/model/duration.ts';
import { ANNOTATION, FINALIZER, LABEL, TAG } from '../../../shared/model/names.ts';
import { formatResources } from '../../../shared/model/resources.ts';
import { fingerprintOf } from '../../../shared/snapshot/fingerprint.ts';
import { nodeClass, nodePool, snapshotOf } from '../../builders.ts';
import { digest, managedBy, nodeStatus, podMaker } from './full-size.ts';

const DAEMONS = ['network', 'proxy', 'logs'];
const WORKLOADS_PER_NODE = 27;
/** For each node and second. At 5,000 nodes 10 pods start and 10 end each second, and each kubelet reports every 5 minutes. */
const RATES = { replacements: 10 / 5000, heartbeats: 1 / 300 };

function rulesOf(index, app) {
  const labelSelector = { matchLabels: { app } };
  if (index % 5 === 1)
    return {
      topologySpreadConstraints: [
        { topologyKey: LABEL.zone, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', labelSelector },
      ],
    };
  const terms = [{ topologyKey: LABEL.hostname, labelSelector }];
  return index % 10 === 2
    ? { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: terms } } }
    : {};
}

export class Estate {
  nodes = [];
  instances = [];
  replicas = [];
  serial = 0;
  owed = { replacements: 0, heartbeats: 0 };

  constructor(
    readonly api,
    readonly size,
    replicasEach,
  ) {
    this.born = timestamp(api.now() - 86_400_000);
    const own = (object) => ({ ...object, metadata: { ...object.metadata, uid: `uid-${object.kind}`, generation: 1 } });
    const status = { conditions: [{ type: 'Ready', status: 'True', observedGeneration: 1 }] };
    const objects = [api.put('nodepools', own(nodePool())), api.put('ec2nodeclasses', { ...own(nodeClass()), status })];
    [this.pool] = snapshotOf(objects).pools;
    this.catalog = builtInCatalog();
    api.put('namespaces', { metadata: { name: 'dovetail' } });
    const names = Array.from({ length: size }, (_, index) => `ip-10-0-${index >> 8}-${index & 255}.ec2.internal`);
    const podsOn = names.map(() => []);
    const place = (make, index) => {
      const pod = api.put(
        'pods',
        make(this.serial++, names[index], timestamp(api.now() - 86_400_000 * api.random() - 60_000)),
      );
      podsOn[index].push(pod);
      return pod;
    };
    for (const name of DAEMONS) {
      const make = podMaker({ name, namespace: 'kube-system', cpu: '100m', memory: '128Mi', kind: 'DaemonSet' });
      const metadata = { name, namespace: 'kube-system', uid: digest(name, 36) };
      api.put('daemonsets', { metadata, spec: { selector: { matchLabels: { app: name } }, template: make.template } });
      for (const index of names.keys()) place(make, index);
    }
    for (let layer = 0, count = 0; layer < WORKLOADS_PER_NODE; layer++) {
      const shift = Math.floor(api.random() * size);
      for (let first = 0; first < size; first += replicasEach) {
        const make = this.addWorkload(count++, replicasEach);
        for (let at = first; at < Math.min(size, first + replicasEach); at++)
          this.replicas.push({ make, pod: place(make, (at + shift) % size) });
      }
    }
    for (const [index, name] of names.entries()) this.addMachine(index, name, podsOn[index]);
  }

  addWorkload(index, replicas) {
    const [name, namespace] = [`service-${index}`, `team-${index % 50}`];
    const steps = 2 + Math.floor(this.api.random() * 6);
    if (index < 50) this.api.put('namespaces', { metadata: { name: namespace } });
    if (index % 5 === 3)
      this.api.put('poddisruptionbudgets', {
        metadata: { name, namespace, uid: `uid-${name}` },
        spec: { selector: { matchLabels: { app: name } }, maxUnavailable: 2 },
        status: {
          disruptionsAllowed: 2,
          currentHealthy: replicas,
          desiredHealthy: replicas - 2,
          expectedPods: replicas,
        },
      });
    return podMaker({
      name,
      namespace,
      cpu: `${steps * 50}m`,
      memory: `${steps * 192}Mi`,
      rules: rulesOf(index, name),
    });
  }

  addMachine(index, name, pods) {
    const { api, pool, born } = this;
    const type = pool.types.find((each) => each.name === 'm6i.2xlarge');
    const offering = type.offerings[index % type.offerings.length];
    const id = `i-${digest(name, 17)}`;
    const providerID = `aws:///${offering.zone}/${id}`;
    const labels = { ...type.labels, ...offering.labels, ...pool.labels };
    const room = { capacity: formatResources(type.capacity), allocatable: formatResources(type.allocatable) };
    const withFields = (object) => ({
      ...object,
      metadata: { ...object.metadata, managedFields: [managedBy('controller', born, object)] },
    });
    const common = { creationTimestamp: born, finalizers: [FINALIZER] };
    const annotations = {
      [ANNOTATION.order]: JSON.stringify({ version: 1, offerings: [], fallback: [], seats: [] }),
      [ANNOTATION.launch]: JSON.stringify({ version: 1, attempt: 0, providerId: providerID }),
      [ANNOTATION.fingerprint]: JSON.stringify(fingerprintOf(pool)),
      [ANNOTATION.releasedAt]: born,
      [ANNOTATION.podsSeen]: podsHashOf(pods),
    };
    const ownerReferences = [
      { apiVersion: 'karpenter.sh/v1', kind: 'NodePool', name: pool.name, uid: pool.object.metadata.uid },
    ];
    const conditions = ['Launched', 'Registered', 'Initialized', 'Ready', 'Consolidatable'].map((kind) => ({
      type: kind,
      status: 'True',
      reason: kind,
      message: '',
      lastTransitionTime: born,
    }));
    const claim = {
      apiVersion: 'karpenter.sh/v1',
      kind: 'NodeClaim',
      metadata: {
        name: `general-${id.slice(-8)}`,
        uid: `claim-${id}`,
        ...common,
        labels,
        annotations,
        ownerReferences,
      },
      spec: pool.object.spec.template.spec,
      status: { providerID, nodeName: name, ...room, conditions },
    };
    api.put('nodeclaims', withFields(claim));
    const metadata = { name, uid: `node-${id}`, ...common, labels: { ...labels, [LABEL.hostname]: name } };
    this.nodes.push(
      api.put('nodes', withFields({ metadata, spec: { providerID }, status: nodeStatus(name, born, room) })),
    );
    const drivers = [{ name: 'ebs.csi.aws.com', nodeID: id, topologyKeys: [LABEL.zone], allocatable: { count: 26 } }];
    api.put('csinodes', withFields({ metadata: { name, uid: `csi-${id}` }, spec: { drivers } }));
    this.instances.push({
      InstanceId: id,
      InstanceType: type.name,
      Placement: { AvailabilityZone: offering.zone },
      State: { Name: 'running' },
      Tags: [{ Key: TAG.claimUid, Value: claim.metadata.uid }],
    });
  }

  /** Makes the changes of so many seconds. */
  churn(seconds) {
    const { api, owed } = this;
    const time = timestamp(api.now());
    const pick = (list) => list[Math.floor(api.random() * list.length)];
    for (const kind of Object.keys(owed)) owed[kind] += RATES[kind] * this.size * seconds;
    for (; owed.replacements >= 1; owed.replacements--) {
      const replica = pick(this.replicas);
      const { make, pod } = replica;
      api.put('pods', { ...pod, metadata: { ...pod.metadata, deletionTimestamp: time } });
      api.remove('pods', pod);
      const serial = this.serial++;
      api.put('pods', make(serial, undefined, time, 'created'));
      for (const stage of ['bound', 'starting', 'running'])
        replica.pod = api.put('pods', make(serial, pod.spec.nodeName, time, stage));
    }
    for (; owed.heartbeats >= 1; owed.heartbeats--) this.heartbeat(pick(this.nodes));
  }

  heartbeat(node) {
    const conditions = node.status.conditions.map((each) => ({
      ...each,
      lastHeartbeatTime: timestamp(this.api.now()),
    }));
    this.api.put('nodes', { ...node, status: { ...node.status, conditions } });
  }
}
