import { DescribeClusterCommand } from '@aws-sdk/client-eks';
import type { CloudFormationCustomResourceEvent as ResourceEvent } from 'aws-lambda';
import { within } from '../adapters/concurrency.ts';
import { clusterConnector } from '../adapters/eks.ts';
import type { KubeClient } from '../adapters/kube/client.ts';
import { callAws, errorCode } from '../adapters/retry.ts';
import { type InstallRequest, readRequest } from '../contracts/installation.ts';
import type { Handler, Ports } from '../ports.ts';
import { installInCluster } from './cluster.ts';
import { authenticationProblem, endpointProblem } from './cluster-access.ts';
import { addTags, findUntagged, removeOurTags } from './discovery-tags.ts';
import { explain, isNotAdmitted, networkHint } from './errors.ts';
import { addInstallation, readInstallations, removeInstallation } from './installations.ts';
import { admitNodeRoles, grantKeysToSpot, type Kms } from './node-grants.ts';
import { physicalIdOf, sendReply } from './reply.ts';
import { uninstallFromCluster } from './uninstall.ts';

/** Only a stack that names EBS keys needs `kms`. */
type InstallPorts = Ports<'eks' | 'ec2' | 'iam'> & { kms?: Kms };

/** Kept back from the function's timeout: without an answer, CloudFormation waits for up to an hour. */
const REPLY_RESERVE_MS = 15_000;
/** A new access entry takes seconds to reach the API server. */
const ACCESS_WAIT_MS = 90_000;
const ACCESS_POLL_MS = 3000;

export function createInstallHandler(ports: InstallPorts): Handler<ResourceEvent> {
  return async (event, invocation) => {
    const isDelete = event.RequestType === 'Delete';
    const request = readRequest(event.ResourceProperties);
    const isInVpc = request.FunctionSubnetIds.length > 0;
    let failure: string | undefined;
    const over = new AbortController();
    try {
      const work = isDelete ? uninstall(ports, event, request) : install(ports, event, request, over.signal);
      const timeLeftMs = Math.max(0, invocation.getRemainingTimeInMillis() - REPLY_RESERVE_MS);
      const finished = work.then(() => true);
      if (!(await within(ports.clock, timeLeftMs, finished)))
        throw new Error(`The installer ran out of time waiting for the cluster or AWS. ${networkHint(isInVpc)}`);
    } catch (error) {
      failure = explain(error, isInVpc);
      ports.logger.error(`${event.RequestType} failed`, { cause: failure });
    }
    over.abort();
    // A failed Delete would block the stack's teardown, and the rollback of a Create that never reached the cluster.
    await sendReply(ports, event, failure === undefined || isDelete ? 'SUCCESS' : 'FAILED', failure);
  };
}

async function install(
  ports: InstallPorts,
  event: ResourceEvent,
  request: InstallRequest,
  signal: AbortSignal,
): Promise<void> {
  await refuseClosedCluster(ports, request);
  const ids = taggedIds(request);
  const untagged = await findUntagged(ports, ids);
  const { kube } = await clusterConnector(ports)();
  await installOnceAdmitted(ports, kube, signal);
  await admitNodeRoles(ports, request.NodeAccess);
  await grantKeysToSpot(ports, ports.kms, request.EbsKeyArns, event.StackId);
  // After a FAILED answer the rollback may already have looked for tags to remove.
  signal.throwIfAborted();
  await addTags(ports, untagged, event.StackId);
  if (event.RequestType === 'Update') {
    const dropped = taggedIds(readRequest(event.OldResourceProperties)).filter((id) => !ids.includes(id));
    await removeOurTags(ports, dropped, event.StackId);
  }
  signal.throwIfAborted();
  const installation = {
    id: physicalIdOf(event),
    stackId: event.StackId,
    nodeRoles: request.NodeRoles,
    ebsKeyArns: request.EbsKeyArns,
    ssmParameters: request.SsmParameters,
    functionSubnetIds: request.FunctionSubnetIds,
  };
  await addInstallation(kube, installation, event.RequestType === 'Update');
}

/** Never deletes a CRD, which would delete every pool and claim with it. */
async function uninstall(ports: InstallPorts, event: ResourceEvent, request: InstallRequest): Promise<void> {
  const id = physicalIdOf(event);
  let isReplaced = false;
  try {
    const { kube } = await clusterConnector(ports)();
    const all = await readInstallations(kube);
    const others = all.filter((installation) => installation.id !== id);
    isReplaced = others.some(({ stackId }) => stackId === event.StackId);
    // A Create that failed was never recorded, and has nothing to uninstall.
    if (others.length === all.length) return;
    if (others.length > 0) ports.logger.warn('Left the nodes to another installation', { stackId: others[0]?.stackId });
    try {
      if (others.length === 0) await uninstallFromCluster(kube, ports);
    } finally {
      // The record goes last, so that a crashed installer's retry does the work again.
      await removeInstallation(kube, id);
    }
  } catch (error) {
    const isClusterGone = errorCode(error) === 'ResourceNotFoundException';
    if (!isClusterGone) throw error;
  } finally {
    if (!isReplaced) await removeOurTags(ports, taggedIds(request), event.StackId);
  }
}

function taggedIds({ SubnetIds, SecurityGroupIds }: InstallRequest): string[] {
  return [...SubnetIds, ...SecurityGroupIds];
}

async function refuseClosedCluster(ports: InstallPorts, request: InstallRequest): Promise<void> {
  const command = new DescribeClusterCommand({ name: ports.settings.clusterName });
  const { cluster = {} } = await callAws(ports, () => ports.aws.eks.send(command));
  const problem =
    authenticationProblem(cluster) ?? (request.FunctionSubnetIds.length === 0 && endpointProblem(cluster));
  if (problem) throw new Error(`${problem.cause}. ${problem.fix}`);
}

async function installOnceAdmitted(ports: InstallPorts, kube: KubeClient, signal: AbortSignal): Promise<void> {
  const deadlineMs = ports.clock.now() + ACCESS_WAIT_MS;
  for (;;) {
    try {
      return await installInCluster(kube, ports);
    } catch (error) {
      if (!isNotAdmitted(error) || ports.clock.now() >= deadlineMs) throw error;
      await ports.clock.sleep(ACCESS_POLL_MS, signal);
      signal.throwIfAborted();
    }
  }
}
