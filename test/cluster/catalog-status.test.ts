// What the catalog function writes, judged by a real API server: under our CRDs, and under Karpenter's.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { KubeClient } from '../../functions/adapters/kube/client.ts';
import { EVENTS, NODE_CLASSES } from '../../functions/adapters/kube/kinds.ts';
import { applyObjects } from '../../sandbox/cluster/apply.ts';
import { startRealCluster } from '../../sandbox/cluster/real.ts';
import type { RealCluster } from '../../sandbox/cluster/types.ts';
import { conditionOf } from '../../shared/model/conditions.ts';
import { buildCrds } from '../../shared/model/crds.ts';
import { nodeClass } from '../builders.ts';
import { worldWithCatalog } from '../functions/catalog/world.ts';

const reference = process.env.DOVETAIL_REFERENCE;
const manifests = (path) =>
  parseAllDocuments(readFileSync(join(reference, 'manifests', path), 'utf8')).map((document) => document.toJS());

const theirCrds = () =>
  ['karpenter.k8s.aws_ec2nodeclasses', 'karpenter.sh_nodeclaims'].flatMap((name) =>
    manifests(`karpenter-crds/${name}.yaml`),
  );

const CRD_SOURCES = [['our', buildCrds], ...(reference ? [["Karpenter's", theirCrds]] : [])];

describe.each(CRD_SOURCES)('under %s CRDs', (_, crds) => {
  let cluster: RealCluster;

  beforeAll(async () => {
    cluster = await startRealCluster({ authenticate: () => undefined });
    await applyObjects(cluster.admin, crds());
  });
  afterAll(() => cluster?.stop());

  function connectedWorld() {
    const world = worldWithCatalog({ permissive: true });
    const patches = [];
    world.ports.connect = () => ({
      request(request) {
        if (request.method !== 'PATCH') return cluster.admin.request(request);
        patches.push(request);
        // Without this the server drops unknown fields in silence.
        return cluster.admin.request({ ...request, path: `${request.path}?fieldValidation=Strict` });
      },
    });
    const kube = new KubeClient(cluster.admin, world.ports);
    async function resolve(name) {
      await world.run();
      expect(world.logs).toEqual([]);
      return kube.get(NODE_CLASSES, { name });
    }
    return { account: world.account, kube, patches, resolve };
  }

  it('a status is accepted, left alone while it holds, and cleared when it stops holding', async () => {
    const { account, kube, patches, resolve } = connectedWorld();
    const pin = account.images.recommended;
    await applyObjects(cluster.admin, [nodeClass({ amiSelectorTerms: [{ alias: `al2023@${pin}` }] }, 'pinned')]);
    const ready = await resolve('pinned');
    expect(conditionOf(ready, 'Ready')).toMatchObject({ status: 'True', observedGeneration: 1 });
    expect(ready.status.amis).toHaveLength(5);

    await resolve('pinned');
    expect(patches).toHaveLength(1);

    account.withdrawImage(pin);
    const broken = await resolve('pinned');
    expect(broken.status.amis).toBeUndefined();
    expect(conditionOf(broken, 'Ready').status).toBe('False');
    const events = (await kube.list(EVENTS)).filter((event) => event.involvedObject.name === 'pinned');
    expect(events.map((event) => event.reason).sort()).toEqual(['AMINotFound', 'Ready']);
  });

  if (!reference) return;

  it.each(['general', 'production'])('the class of the published %s manifests becomes Ready', async (name) => {
    const found = manifests(`field/${name}.yaml`).find((object) => object.kind === 'EC2NodeClass');
    await applyObjects(cluster.admin, [{ ...found, metadata: { name } }]);
    expect(conditionOf(await connectedWorld().resolve(name), 'Ready')).toMatchObject({ status: 'True' });
  });
});
