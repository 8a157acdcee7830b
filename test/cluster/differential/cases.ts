// Generated questions of the form "does this pod fit that node?". Each has its own nodes, namespaces and topology keys.
import { seededRandom } from '../../../sandbox/random.ts';
import { whyNot } from '../../../sandbox/scheduler/filters.ts';
import { node, pod } from '../../builders.ts';
import { viewOf } from '../../shared/packing/proof/world.ts';
import { HOST, ZONE, zone } from '../../shared/scheduling/builders.ts';

const MOST_DRAWS = 8;
/** No kubelet reports for the nodes, so these taints come and go. */
const UNATTENDED = ['not-ready', 'unreachable'].map((name) => ({
  key: `node.kubernetes.io/${name}`,
  operator: 'Exists',
}));

class Case {
  /** Other than the nodes and the pod in question. */
  objects = [];

  constructor(rule, id, random) {
    this.rule = rule;
    this.id = id;
    this.random = random;
    /** Only this case's nodes have these labels, so no other node is a domain of its rules. */
    this.area = `${id}.example.com/area`;
    this.rack = `${id}.example.com/rack`;
    this.nodes = [];
    this.target = this.addNode();
    this.addNamespace(id);
  }

  pick(...choices) {
    return choices[Math.floor(this.random() * choices.length)];
  }

  sometimes(value, share = 0.5) {
    return this.random() < share ? value : undefined;
  }

  several(counts, make) {
    return Array.from({ length: this.pick(...counts) }, (_, index) => make(index));
  }

  add(kind, name, fields, apiVersion = 'v1') {
    this.objects.push({ apiVersion, kind, ...fields, metadata: { name, ...fields.metadata } });
    return name;
  }

  addNamespace(name, labels) {
    this.add('Namespace', name, { metadata: { labels } });
    return name;
  }

  addNode(labels = {}) {
    const name = `${this.id}-n${this.nodes.length}`;
    const made = node(name, { labels: { [HOST]: name, [ZONE]: zone('a'), ...labels } });
    made.metadata = { name, labels: made.metadata.labels };
    made.status.conditions = [{ type: 'Ready', status: 'True' }];
    this.nodes.push(made);
    return made;
  }

  podOf(name, { labels = {}, namespace = this.id, ...spec }) {
    const { apiVersion, kind, spec: whole } = pod(name, { cpu: '10m', memory: '1Mi', ...spec });
    return { apiVersion, kind, metadata: { name, namespace, labels }, spec: whole };
  }

  /** `status` and `isTerminating` are brought about once the pod exists. */
  addBoundPod(on, { status, isTerminating, ...spec } = {}) {
    const tolerations = [{ operator: 'Exists' }];
    const made = this.podOf(`bound-${this.objects.length}`, { nodeName: on.metadata.name, tolerations, ...spec });
    this.objects.push({ ...made, status, isTerminating });
  }

  /**
   * The scheduler must judge the target alone. A node affinity would say so, but it also narrows the domains of a
   * spread, so the pod needs a device instead, which only the target has.
   */
  ask(spec = {}) {
    const device = `example.com/${this.id}`;
    this.pod = this.podOf('asked', { ...spec, tolerations: [...(spec.tolerations ?? []), ...UNATTENDED] });
    const resources = { limits: { [device]: '1' } };
    this.pod.spec.containers = [...this.pod.spec.containers, { name: 'pin', image: 'app', resources }];
    this.setAllocatable({ [device]: '1' });
  }

  setAllocatable(resources) {
    const size = { ...this.target.status.allocatable, ...resources };
    Object.assign(this.target.status, { capacity: size, allocatable: size });
  }
}

/** Only a guess, as the objects have not been through the API server. */
function looksRefused({ pod, target, nodes, objects }) {
  return Boolean(whyNot(pod, target, viewOf([...nodes, ...objects])));
}

/** Draws again a few times, aiming at each answer in turn, so that every seed has enough of both. */
export function generateCases(rules, perRule, seed) {
  return Object.entries(rules).flatMap(([rule, build], ruleIndex) =>
    Array.from({ length: perRule }, (_, index) => {
      const id = `c${ruleIndex}x${index}`;
      const random = seededRandom(seed, id);
      for (let draw = 1; ; draw++) {
        const made = new Case(rule, id, random);
        build(made);
        if (draw === MOST_DRAWS || looksRefused(made) === (index % 2 === 0)) return made;
      }
    }),
  );
}
