// Common ground for the tests of failure. Their region sells few types, which keeps them quick.
import { CONFIG_MAPS } from '../../functions/adapters/kube/kinds.ts';
import { FEW_TYPES } from '../../sandbox/scenarios/seeded-faults.ts';
import { simulate } from '../../sandbox/simulate.ts';
import { deployment, nodeClass, nodePool, oneOf } from '../builders.ts';

export const LARGE = oneOf('node.kubernetes.io/instance-type', 'm6i.large', 'c6i.large');
export const SPOT = [LARGE, oneOf('karpenter.sh/capacity-type', 'spot', 'on-demand')];
export const FILLS_A_NODE = { cpu: '1500m' };

export const inWorld =
  (run, options = {}) =>
  () =>
    simulate({ instanceTypes: FEW_TYPES, bootSeconds: [8, 10], ...options, run });

/** One Spot node for each pod of "web", all in service. */
export async function fleet(world, replicas = 1, { pool, pods, also = [] } = {}) {
  const web = deployment('web', replicas, { ...FILLS_A_NODE, ...pods });
  await world.apply(nodeClass(), nodePool({ requirements: SPOT, ...pool }), web, also);
  await world.until(() => world.readyPods('web').length === replicas && isInService(world));
  return world.instances();
}

export const annotationOf = (object, name) => object?.metadata.annotations?.[`dovetail/${name}`];
export const isInService = (world) => world.claims().every((claim) => annotationOf(claim, 'released-at'));
export const claimOf = (world, { id }) => world.claims().find(({ status }) => status?.providerID?.endsWith(id));
export const nodeOf = (world, { id }) => world.nodes().find(({ spec }) => spec.providerID.endsWith(id));
export const isTainted = (node) => node.spec.taints?.some(({ key }) => key === 'dovetail/leaving') ?? false;
export const bought = (world) => world.account.instances();
export const poolOf = ({ type, zone, capacityType }) => `${type}/${zone}/${capacityType}`;
export const queueOf = (world, name) =>
  world.parts.stack.queues.find((queue) => queue.name.toLowerCase().includes(`${name}queue`));

const configMap = (world, name) => world.objects(CONFIG_MAPS).find(({ metadata }) => metadata.name === name);
export const ledgerOf = (world) => JSON.parse(configMap(world, 'ledger').data['ledger.json']);
export const haltsOf = (world) =>
  world.journal.logs.flatMap(({ fields, message }) => (fields?.halt ? message : [])).join('\n');

export function eventsOf(world, reason) {
  const events = world.objects({ apiVersion: 'v1', kind: 'Event', plural: 'events' });
  return events.filter((event) => event.reason === reason).map(({ message }) => message);
}

/** A shipped handler whose requests to Kubernetes go through `request(original, send)`. */
export const throughKube = (createHandler, request) => (ports) =>
  createHandler({
    ...ports,
    connect(endpoint) {
      const transport = ports.connect(endpoint);
      return { ...transport, request: (each) => request(each, transport.request, ports) };
    },
  });
