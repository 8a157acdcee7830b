// Cases for the rules that need only the node and its pods.
import { podRequests } from '../../../sandbox/scheduler/requests.ts';

const HUGE = 'hugepages-2Mi';
const MIB = 1024 ** 2;

const amountOf = (c, resource) => (resource === 'cpu' ? `${c.pick(1, 2, 3, 5)}00m` : `${c.pick(2, 4, 6, 10)}0Mi`);

function container(c, name, resource, forms = ['requests']) {
  const list = { [resource]: amountOf(c, resource) };
  const resources = {
    none: {},
    requests: { requests: list },
    limits: { limits: list },
    both: { requests: list, limits: { [resource]: resource === 'cpu' ? '1' : '200Mi' } },
  }[c.pick(...forms)];
  // Huge pages are refused without CPU or memory.
  if (resource === HUGE) resources.requests = { cpu: '1m' };
  return { name, image: 'app', resources };
}

const containers = (c, resource, forms) => c.several([1, 2], (at) => container(c, `app-${at}`, resource, forms));

/** The node has just enough or one unit too little, by our sum, so a sum that is off either way changes a answer. */
function askAtTheEdge(c, resource, spec, overhead) {
  c.ask(spec);
  const pods = [{ ...c.pod, spec: { ...c.pod.spec, overhead } }, ...c.objects.filter(({ kind }) => kind === 'Pod')];
  const needed = pods.reduce((total, pod) => total + (podRequests(pod)[resource] ?? 0), 0);
  const amount = Math.max(0, needed - c.pick(0, resource === HUGE ? 2 * MIB : 1));
  c.setAllocatable({ [resource]: resource === 'cpu' ? `${amount}m` : String(amount) });
}

/** The spec is that of the pod in question, or of one that is already on the node. */
function sized(resources, specOf) {
  return (c) => {
    const resource = c.pick(...resources);
    const spec = specOf(c, resource);
    if (c.random() < 0.7) return askAtTheEdge(c, resource, spec);
    c.addBoundPod(c.target, spec);
    askAtTheEdge(c, resource, { containers: containers(c, resource, ['limits']) });
  };
}

function initContainers(c, resource, policies) {
  return c.several([1, 2, 3], (at) => ({
    ...container(c, `init-${at}`, resource, ['requests', 'limits']),
    restartPolicy: c.pick(...policies),
  }));
}

function overhead(c) {
  const resource = c.pick('cpu', 'memory');
  const podFixed = { [resource]: amountOf(c, resource) };
  const runtimeClassName = c.add('RuntimeClass', c.id, { handler: 'vm', overhead: { podFixed } }, 'node.k8s.io/v1');
  const init = c.sometimes(initContainers(c, resource, [undefined, 'Always']));
  const spec = { runtimeClassName, overhead: podFixed, containers: containers(c, resource), initContainers: init };
  askAtTheEdge(c, resource, spec, podFixed);
}

function resize(c) {
  const resource = c.pick('cpu', 'memory');
  const held = () => ({ [resource]: amountOf(c, resource) });
  const reported = { name: 'app', image: 'app', imageID: 'app', ready: true, restartCount: 0 };
  const status = {
    phase: 'Running',
    conditions: [{ type: 'PodResizePending', status: 'True', reason: c.pick('Deferred', 'Infeasible') }],
    containerStatuses: [{ ...reported, resources: { requests: held() }, allocatedResources: c.sometimes(held()) }],
  };
  c.addBoundPod(c.target, { containers: [container(c, 'app', resource)], status });
  askAtTheEdge(c, resource, { containers: containers(c, resource) });
}

function podCount(c) {
  const states = [{}, {}, { isTerminating: true }, { status: { phase: 'Succeeded' } }];
  c.several([1, 2, 3], () => c.addBoundPod(c.target, c.pick(...states)));
  c.ask();
  c.setAllocatable({ pods: c.pick('1', '2', '2', '3') });
}

function selectors(c) {
  Object.assign(c.target.metadata.labels, { size: c.pick('4', '8', 'big'), team: c.pick('red', '', undefined) });
  const expression = () =>
    c.pick(
      { key: 'size', operator: c.pick('Gt', 'Lt'), values: [c.pick('3', '4', '8', '10')] },
      { key: 'size', operator: c.pick('In', 'NotIn'), values: ['4', 'big'] },
      { key: 'team', operator: c.pick('In', 'NotIn'), values: [c.pick('red', '')] },
      { key: 'team', operator: c.pick('Exists', 'DoesNotExist') },
    );
  const field = () => ({ key: 'metadata.name', operator: c.pick('In', 'NotIn'), values: [c.target.metadata.name] });
  const nodeSelectorTerms = c.several([1, 2, 3], () => ({
    matchExpressions: c.several([0, 1, 1, 1, 2], expression),
    matchFields: c.sometimes([field()], 0.2),
  }));
  c.ask({
    nodeSelector: c.sometimes({ team: c.pick('red', '') }, 0.2),
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
  });
}

function taints(c) {
  const effect = () => c.pick('NoSchedule', 'NoSchedule', 'NoExecute', 'PreferNoSchedule');
  c.target.spec.taints = c.several([1, 1, 2], (at) => ({ key: `k${at}`, value: c.sometimes('v'), effect: effect() }));
  const toleration = () => ({
    ...c.pick(
      { operator: 'Exists' },
      { key: 'k0', operator: 'Exists' },
      { key: c.pick('k0', 'k1'), operator: c.sometimes('Equal'), value: c.pick('v', 'w', undefined) },
      { key: 'k0', value: c.sometimes('v') },
    ),
    effect: c.sometimes(effect()),
  });
  c.ask({ tolerations: c.several([0, 1, 2, 2], toleration) });
}

function ports(c) {
  const listener = () => {
    const hostNetwork = c.sometimes(true, 0.3);
    const number = c.pick(80, 80, 80, 80, 80, 81);
    const port = {
      containerPort: number,
      hostPort: hostNetwork ? undefined : c.sometimes(number, 0.9),
      protocol: c.pick(undefined, undefined, 'TCP', 'TCP', 'TCP', 'UDP'),
      hostIP: c.pick(undefined, undefined, '0.0.0.0', '10.0.0.1', '10.0.0.2'),
    };
    const holder = { name: 'holder', image: 'app', ports: [port] };
    if (c.random() < 0.7) return { hostNetwork, containers: [holder] };
    return { hostNetwork, initContainers: [{ ...holder, restartPolicy: c.sometimes('Always', 0.6) }] };
  };
  c.several([1, 2], () => c.addBoundPod(c.target, listener()));
  c.ask(listener());
}

export const NODE_RULES = {
  'init containers': sized(['cpu', 'memory', 'ephemeral-storage'], (c, resource) => ({
    containers: containers(c, resource),
    initContainers: initContainers(c, resource, [undefined]),
  })),
  sidecars: sized(['cpu', 'memory'], (c, resource) => ({
    containers: containers(c, resource),
    initContainers: initContainers(c, resource, [undefined, 'Always', 'Always']),
  })),
  'limits without requests': sized(['cpu', 'memory', 'ephemeral-storage'], (c, resource) => ({
    containers: containers(c, resource, ['limits', 'limits', 'both']),
  })),
  'pod-level resources': sized(['cpu', 'memory'], (c, resource) => {
    const [less, more] = resource === 'cpu' ? ['1100m', '2'] : ['300Mi', '400Mi'];
    const [requests, limits] = [{ [resource]: less }, { [resource]: more }];
    return {
      containers: containers(c, resource, ['none', 'none', 'requests', 'limits']),
      resources: c.pick({ requests }, { limits }, { limits }, { requests, limits }),
    };
  }),
  'huge pages': sized([HUGE], (c) => ({
    containers: containers(c, HUGE, ['limits']),
    resources: c.sometimes({ limits: { [HUGE]: '400Mi', cpu: '1' } }, 0.3),
  })),
  overhead,
  'resize in progress': resize,
  'pod count': podCount,
  selectors,
  taints,
  'host ports': ports,
};
