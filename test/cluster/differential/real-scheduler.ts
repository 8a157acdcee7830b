// Puts the cases on a real control plane, and reads kube-scheduler's answers.
import { setTimeout as sleep } from 'node:timers/promises';
import { KubeClient } from '../../../functions/adapters/kube/client.ts';
import * as kinds from '../../../functions/adapters/kube/kinds.ts';

const { kind, NODES, PODS, VOLUME_CLAIMS } = kinds;
const AT_ONCE = 16;
const POLL_MS = 1000;
const SERVICE_ACCOUNTS = kind('v1', 'ServiceAccount', 'serviceaccounts');
const LISTS = {
  nodes: NODES,
  pods: PODS,
  namespaces: kinds.NAMESPACES,
  persistentVolumeClaims: VOLUME_CLAIMS,
  persistentVolumes: kinds.VOLUMES,
  storageClasses: kinds.STORAGE_CLASSES,
  csiNodes: kinds.CSI_NODES,
};
const KINDS = [...Object.values(LISTS), kind('node.k8s.io/v1', 'RuntimeClass', 'runtimeclasses')];

export const clientOf = ({ admin }) => new KubeClient(admin, { clock: { sleep }, random: Math.random });

async function inParallel(items, act) {
  const queue = items.values();
  const work = async () => {
    for (const item of queue) await act(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

async function until(what, read) {
  for (let tries = 0; tries < 90; tries++) {
    const answer = await read();
    if (answer) return answer;
    await sleep(POLL_MS);
  }
  throw new Error(`gave up waiting for ${what}`);
}

async function create(kube, { status, isTerminating, ...object }) {
  const of = KINDS.find((each) => each.kind === object.kind);
  const made = await kube.create(of, of === NODES ? { ...object, status } : object);
  if (of === PODS && status) await kube.patch(PODS, made.metadata, { status }, 'status');
  if (isTerminating) await kube.delete(PODS, made, 3600);
}

/** Creates all but the pods in question, and gives what the API server then holds. */
export async function createObjects(kube, cases) {
  const objects = cases.flatMap((each) => each.objects);
  const namespaces = objects.filter((object) => object.kind === 'Namespace');
  await inParallel(
    objects.filter((object) => !object.metadata.namespace),
    (object) => create(kube, object),
  );
  await until('service accounts', async () => {
    const served = new Set((await kube.list(SERVICE_ACCOUNTS)).map(({ metadata }) => metadata.namespace));
    return namespaces.every(({ metadata }) => served.has(metadata.name));
  });
  await inParallel(
    objects.filter((object) => object.kind === VOLUME_CLAIMS.kind),
    (object) => create(kube, object),
  );
  await inParallel(
    cases.flatMap((each) => each.nodes),
    (node) => create(kube, node),
  );
  await inParallel(
    objects.filter((object) => object.kind === PODS.kind),
    (object) => create(kube, object),
  );
  await until('the claims to be bound or lost', async () =>
    (await kube.list(VOLUME_CLAIMS)).every(({ spec, status }) => !spec.volumeName || status.phase !== 'Pending'),
  );
  const lists = Object.entries(LISTS).map(async ([field, of]) => [field, await kube.list(of)]);
  return Object.fromEntries(await Promise.all(lists));
}

/** By case: the pod as admitted, and the scheduler's refusal if it gave one. */
export async function askScheduler(kube, cases) {
  const admitted = new Map();
  await inParallel(cases, async ({ id, pod }) => admitted.set(id, await kube.create(PODS, pod)));
  return until("the scheduler's answers", async () => {
    const pods = await kube.list(PODS, { fieldSelector: 'metadata.name=asked' });
    // With no provisioner, a pod with an unbound claim is never bound. The claim shows the node that was chosen.
    const chosen = (await kube.list(VOLUME_CLAIMS))
      .filter(({ metadata }) => metadata.annotations?.['volume.kubernetes.io/selected-node'])
      .map(({ metadata }) => metadata.namespace);
    const answers = pods.flatMap(({ metadata: { namespace: id }, spec, status }) => {
      const pod = admitted.get(id);
      if (spec.nodeName || chosen.includes(id)) return [[id, { pod }]];
      const refusal = status.conditions?.find(({ reason }) => reason === 'Unschedulable')?.message;
      return refusal ? [[id, { pod, refusal }]] : [];
    });
    return answers.length === cases.length && new Map(answers);
  });
}
