import { describe, expect } from 'vitest';
import { DISRUPTION_BUDGETS, PODS } from '../../../../functions/adapters/kube/kinds.ts';
import { DEPLOYMENTS, JOBS } from '../../../../sandbox/cluster/kinds/types.ts';
import { surgeStart, surgeUndoing } from '../../../../shared/guards/surge/record.ts';
import type { Pod } from '../../../../shared/model/kube.ts';
import type { Api, ContractTest } from './harness.ts';

async function budget(api: Api, spec: object, status: object, name = 'web') {
  await api.create(DISRUPTION_BUDGETS, {
    metadata: { name },
    spec: { selector: { matchLabels: { app: 'web' } }, ...spec },
  });
  await api.awaitMatch(DISRUPTION_BUDGETS, name, { status: { observedGeneration: 1, ...status } });
}

export function evictionContract(test: ContractTest) {
  describe('eviction', () => {
    test('needs the right UID, and marks the pod', async (api) => {
      const { metadata } = await api.run(await api.createPod('a', { nodeName: api.absentNode }));
      expect((await api.evict('b')).status).toBe(404);
      expect((await api.evict('a', 'other')).status).toBe(409);
      expect((await api.evict('a', metadata.uid)).status).toBe(201);
      const pod = await api.get(PODS, 'a');
      expect(pod.metadata.deletionGracePeriodSeconds).toBe(30);
      expect(pod.status?.conditions).toContainEqual(
        expect.objectContaining({ type: 'DisruptionTarget', status: 'True' }),
      );
    });

    test('spends the budget at once, and spares it for pending and terminating pods', async (api) => {
      for (const name of ['a', 'b']) await api.run(await api.createPod(name, { nodeName: api.absentNode }));
      await api.createPod('pending', { nodeName: api.absentNode });
      await budget(
        api,
        { minAvailable: 1 },
        { expectedPods: 3, currentHealthy: 2, desiredHealthy: 1, disruptionsAllowed: 1 },
      );
      expect((await api.evict('a')).status).toBe(201);
      expect(await api.evict('b')).toMatchObject({
        status: 429,
        body: { details: { causes: [{ reason: 'DisruptionBudget' }] } },
      });
      expect((await api.evict('a')).status).toBe(201);
      expect((await api.evict('pending')).status).toBe(201);
      await api.run(await api.createPod('c', { nodeName: api.absentNode }));
      await api.eventually(async () => expect((await api.evict('b')).status).toBe(201));
    });

    test('fails under two budgets', async (api) => {
      await api.run(await api.createPod('a', { nodeName: api.absentNode }));
      for (const name of ['one', 'two']) await budget(api, { minAvailable: 0 }, { disruptionsAllowed: 1 }, name);
      expect((await api.evict('a')).status).toBe(500);
    });

    test('takes an unready pod only from a healthy budget, or under AlwaysAllow', async (api) => {
      for (const name of ['a', 'b']) await api.run(await api.createPod(name, { nodeName: api.absentNode }), false);
      const ready = await api.run(await api.createPod('c', { nodeName: api.absentNode }));
      await budget(api, { minAvailable: 1 }, { currentHealthy: 1, disruptionsAllowed: 0 });
      expect((await api.evict('a')).status).toBe(201);
      await api.run(ready, false);
      await api.awaitMatch(DISRUPTION_BUDGETS, 'web', { status: { currentHealthy: 0 } });
      expect((await api.evict('b')).status).toBe(429);
      await api.patch(DISRUPTION_BUDGETS, 'web', { spec: { unhealthyPodEvictionPolicy: 'AlwaysAllow' } });
      expect((await api.evict('b')).status).toBe(201);
    });

    test("percentages round up, from the Deployment's scale", async (api) => {
      await api.create(DEPLOYMENTS, api.workload({ replicas: 5 }, { nodeName: api.absentNode }));
      for (const pod of await api.awaitCount(PODS, 5)) await api.run(pod);
      await budget(api, { maxUnavailable: '30%' }, { expectedPods: 5, desiredHealthy: 3, disruptionsAllowed: 2 });
      await budget(
        api,
        { minAvailable: '70%' },
        { expectedPods: 5, desiredHealthy: 4, disruptionsAllowed: 1 },
        'least',
      );
    });

    test('a surged pod gets a replacement, can be put back, and passes a budget once that is Ready', async (api) => {
      await api.create(DEPLOYMENTS, api.workload({ replicas: 1 }, { nodeName: api.absentNode }));
      const original = await api.run((await api.awaitCount(PODS, 1))[0]);
      const { name, labels, ownerReferences } = original.metadata;
      const evict = ({ metadata: { uid, resourceVersion } }: Pod) =>
        api.status('POST', api.path(PODS, name, 'eviction'), {
          apiVersion: 'policy/v1',
          kind: 'Eviction',
          metadata: { name },
          deleteOptions: { preconditions: { uid, resourceVersion } },
        });

      const first = await api.patch(PODS, name, surgeStart(original, 0) ?? {});
      await api.awaitCount(PODS, 2);
      await api.patch(PODS, name, surgeUndoing(first) ?? {});
      const [back] = await api.awaitCount(PODS, 1);
      expect(back.metadata).toMatchObject({ name, labels, ownerReferences });
      expect(await evict(first)).toBe(409);

      const second = await api.patch(PODS, name, surgeStart(back, 0) ?? {});
      const [replacement] = await api.awaitCount(PODS, 1, 'labelSelector=pod-template-hash!%3Dsurged');
      await budget(api, { maxUnavailable: 0 }, { expectedPods: 1, currentHealthy: 1, disruptionsAllowed: 0 });
      expect(await evict(second)).toBe(429);
      await api.run(replacement);
      await api.awaitMatch(DISRUPTION_BUDGETS, 'web', { status: { currentHealthy: 2, disruptionsAllowed: 1 } });
      expect(await evict(second)).toBe(201);
      await api.awaitMatch(DEPLOYMENTS, 'web', { metadata: { generation: 1 }, status: { replicas: 1 } });

      await api.patch(PODS, replacement.metadata.name, surgeStart(replacement, 0) ?? {});
      await api.delete(DEPLOYMENTS, 'web');
      await api.awaitCount(PODS, 0);
    });

    test("maxUnavailable over a Job's pods allows nothing, since a Job has no scale", async (api) => {
      await api.create(
        JOBS,
        api.workload({ selector: undefined, parallelism: 2 }, { nodeName: api.absentNode, restartPolicy: 'Never' }),
      );
      const pods = await api.awaitCount(PODS, 2);
      for (const pod of pods) await api.run(pod);
      await api.create(DISRUPTION_BUDGETS, { metadata: { name: 'web' }, spec: { selector: {}, maxUnavailable: 1 } });
      await api.subject.pass(2000);
      expect(await api.evict(pods[0].metadata.name)).toMatchObject({ status: 429, retryAfterSeconds: 10 });
    });
  });
}
