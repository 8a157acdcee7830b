import { describe, expect } from 'vitest';
import type { ListPage } from '../../../../functions/adapters/kube/client.ts';
import { CONFIG_MAPS, LEASES, PODS } from '../../../../functions/adapters/kube/kinds.ts';
import { startInformer } from '../../../../sandbox/client/informer.ts';
import type { KubeObject, Lease } from '../../../../shared/model/kube.ts';
import type { ContractTest } from './harness.ts';

export function readingContract(test: ContractTest) {
  describe('lists and watches', () => {
    test('later pages show the cluster as the first did, and items carry no kind', async (api) => {
      for (const name of ['c', 'a', 'b']) await api.create(LEASES, { metadata: { name } });
      const first = await api.ok<ListPage<Lease>>('GET', `${api.path(LEASES)}?limit=2`);
      await api.delete(LEASES, 'c');
      await api.create(LEASES, { metadata: { name: 'd' } });
      const second = await api.ok<ListPage<Lease>>(
        'GET',
        `${api.path(LEASES)}?limit=2&continue=${first.metadata.continue}`,
      );
      expect([first, second].map(({ items }) => items?.map(({ metadata }) => metadata.name))).toEqual([
        ['a', 'b'],
        ['c'],
      ]);
      expect(second.metadata).toEqual({ resourceVersion: first.metadata.resourceVersion });
      expect(first.items?.[0]).not.toHaveProperty('kind');
      expect(await api.get(LEASES, 'a')).toMatchObject({ kind: 'Lease', apiVersion: 'coordination.k8s.io/v1' });
    });

    test('label and field selectors', async (api) => {
      await api.createPod('a', { nodeName: 'elsewhere' }, { tier: 'web' });
      await api.createPod('b', {}, { tier: 'db' });
      await api.createPod('c', {}, {});
      const cases = [
        ['labelSelector', 'tier=web', 'a'],
        ['labelSelector', 'tier!=web', 'bc'],
        ['labelSelector', 'tier in (web,db),tier notin (web)', 'b'],
        ['labelSelector', 'tier', 'ab'],
        ['labelSelector', '!tier', 'c'],
        ['fieldSelector', 'spec.nodeName=', 'bc'],
        ['fieldSelector', 'spec.nodeName!=,status.phase=Pending', 'a'],
        ['fieldSelector', 'metadata.name=b', 'b'],
      ];
      for (const [type, selector, names] of cases)
        expect((await api.names(PODS, `${type}=${encodeURIComponent(selector)}`)).join(''), selector).toBe(names);
      expect(await api.status('GET', `${api.path(PODS)}?fieldSelector=spec.priority%3D0`)).toBe(400);
    });

    test('a watch resumes, and shows leaving a selector as DELETED', async (api) => {
      const { metadata } = await api.create(CONFIG_MAPS, { metadata: { name: 'a' } });
      await api.patch(CONFIG_MAPS, 'a', { metadata: { labels: { seen: 'yes' } } });
      const seen = api.watch(CONFIG_MAPS, `labelSelector=seen&resourceVersion=${metadata.resourceVersion}`);
      await api.patch(CONFIG_MAPS, 'a', { data: { x: '1' } });
      const last = await api.patch(CONFIG_MAPS, 'a', { metadata: { labels: null } });
      await api.eventually(() => expect(seen.events.map(({ type }) => type)).toEqual(['ADDED', 'MODIFIED', 'DELETED']));
      const { resourceVersion } = last.metadata;
      expect(seen.events[2].object).toMatchObject({
        kind: 'ConfigMap',
        metadata: { labels: { seen: 'yes' }, resourceVersion },
      });
    });

    test('a watch with no version starts with what exists, sends a bookmark and times out', async (api) => {
      await api.create(LEASES, { metadata: { name: 'a' } });
      const seen = api.watch(LEASES, 'allowWatchBookmarks=true&timeoutSeconds=5');
      // The real server sends no bookmark unless it has news.
      await api.subject.pass(500);
      await api.ok('POST', '/apis/coordination.k8s.io/v1/namespaces/default/leases', {
        metadata: { generateName: 'a' },
      });
      await api.eventually(() => expect(seen.hasEnded).toBe(true));
      expect([...new Set(seen.events.map(({ type }) => type))]).toEqual(['ADDED', 'BOOKMARK']);
    });

    test('an informer follows creations, changes and removals', async (api) => {
      await api.create(LEASES, { metadata: { name: 'a' } });
      const changes: string[] = [];
      const onChange = (before?: KubeObject, after?: KubeObject) => {
        if ((after ?? before)?.metadata.namespace === api.namespace)
          changes.push(`${before?.metadata.name ?? ''}>${after?.metadata.name ?? ''}`);
      };
      const { cluster, clock } = api.subject;
      const informer = await startInformer(cluster.admin, LEASES, { clock, signal: api.done.signal, onChange });
      await api.create(LEASES, { metadata: { name: 'b' } });
      await api.patch(LEASES, 'b', { spec: { holderIdentity: 'me' } });
      await api.delete(LEASES, 'a');
      await api.eventually(() => expect(changes).toEqual(['>a', '>b', 'b>b', 'a>']));
      expect(informer.get(`${api.namespace}/b`)?.spec?.holderIdentity).toBe('me');
    });
  });
}
