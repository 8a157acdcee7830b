import { hasStatus } from '../../functions/adapters/kube/client.ts';
import { errorMessage } from '../../functions/adapters/retry.ts';
import { NAMESPACE } from '../../shared/model/names.ts';
import { type ClusterOptions, connectCluster, loadKubeconfig, serverOf } from '../aws/kubeconfig.ts';
import { InputError } from '../errors.ts';
import { readStatus } from '../status/read.ts';
import { renderStatus } from '../status/render.ts';
import { statusOf } from '../status/status.ts';
import { printResult } from '../terminal.ts';

export async function runStatus(options: ClusterOptions & { output: 'table' | 'json' }): Promise<number> {
  const config = loadKubeconfig(options);
  const readings = await readStatus(await connectCluster(config)).catch((error: unknown) => {
    const advice = hasStatus(error, 401, 403)
      ? `use credentials that may get ConfigMaps in the ${NAMESPACE} namespace`
      : 'check that `kubectl get nodes` works';
    throw new InputError(`Cannot read the cluster at ${serverOf(config)}: ${errorMessage(error)}; ${advice}`);
  });
  const status = statusOf(readings, Date.now());
  printResult(status, options, renderStatus);
  return status.heartbeat.stale ? 1 : 0;
}
