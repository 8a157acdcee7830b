// The resource metrics API, which the API server reaches on loopback, for the real HorizontalPodAutoscaler controller.
import { createServer } from 'node:https';
import { generate } from 'selfsigned';
import { kind } from '../../functions/adapters/kube/kinds.ts';
import { LOOPBACK, listen } from '../../sandbox/cluster/real/loopback.ts';

const GROUP = 'metrics.k8s.io';
const API = `${GROUP}/v1beta1`;
const API_SERVICES = kind('apiregistration.k8s.io/v1', 'APIService', 'apiservices');

/** `usageOf` gives a running pod's usage. Gives the function that stops the server. */
export async function serveMetrics(world, usageOf) {
  const metricsOf = (app) =>
    world
      .pods(app)
      .filter(({ status }) => status.phase === 'Running')
      .map((pod) => ({
        metadata: { name: pod.metadata.name, namespace: pod.metadata.namespace },
        timestamp: new Date().toISOString(),
        window: '1s',
        containers: [{ name: 'app', usage: usageOf(pod) }],
      }));
  const answerTo = ({ pathname, searchParams }) => {
    const app = searchParams.get('labelSelector')?.replace('app=', '');
    if (pathname.endsWith('/pods')) return { apiVersion: API, kind: 'PodMetricsList', items: metricsOf(app) };
    const resources = [{ name: 'pods', kind: 'PodMetrics', namespaced: true, verbs: ['get', 'list'] }];
    return pathname === `/apis/${API}` && { apiVersion: 'v1', kind: 'APIResourceList', groupVersion: API, resources };
  };
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'metrics' }], { keyType: 'ec' });
  const server = createServer({ cert, key }, (request, response) => {
    const answer = answerTo(new URL(request.url, `https://${LOOPBACK}`));
    response.writeHead(answer ? 200 : 404, { 'content-type': 'application/json' }).end(JSON.stringify(answer || {}));
  });
  const service = { name: 'metrics', namespace: 'default' };
  const spec = { type: 'ExternalName', externalName: LOOPBACK };
  await world.apply({ apiVersion: 'v1', kind: 'Service', metadata: service, spec });
  await world.kube.create(API_SERVICES, {
    metadata: { name: `v1beta1.${GROUP}` },
    spec: {
      group: GROUP,
      version: 'v1beta1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      insecureSkipTLSVerify: true,
      service: { ...service, port: await listen(server) },
    },
  });
  return () => server.close().closeAllConnections();
}
