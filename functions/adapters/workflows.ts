import { DescribeExecutionCommand, StartExecutionCommand } from '@aws-sdk/client-sfn';
import { launchSummary, terminationSummary } from '../../shared/lifecycle/summaries.ts';
import type { NodeClaim } from '../../shared/model/karpenter.ts';
import { ANNOTATION } from '../../shared/model/names.ts';
import type { WorkflowInput } from '../contracts/step-event.ts';
import type { WorkflowName } from '../contracts/workflows.ts';
import type { Ports } from '../ports.ts';
import { annotateClaim } from './kube/claims.ts';
import type { KubeClient } from './kube/client.ts';
import { callAws, errorCode, unlessCode } from './retry.ts';

/** Bounds the search past executions that ran without being recorded on their claim. */
const UNRECORDED_ATTEMPTS = 20;

function machineArn({ settings }: Ports<'sfn'>, workflow: WorkflowName): string {
  return settings[`${workflow}MachineArn`];
}

export function executionArn(ports: Ports<'sfn'>, workflow: WorkflowName, name: string): string {
  return `${machineArn(ports, workflow).replace(':stateMachine:', ':execution:')}:${name}`;
}

export async function executionState(ports: Ports<'sfn'>, arn: string): Promise<'running' | 'ended' | 'absent'> {
  const reply = await unlessCode(
    /^ExecutionDoesNotExist$/,
    callAws(ports, () => ports.aws.sfn.send(new DescribeExecutionCommand({ executionArn: arn }))),
  );
  if (!reply) return 'absent';
  return reply.status === 'RUNNING' ? 'running' : 'ended';
}

/** The name makes it safe to repeat. Gives false when an execution of that name has ended. */
export async function startExecution(
  ports: Ports<'sfn'>,
  workflow: WorkflowName,
  name: string,
  input: WorkflowInput,
): Promise<boolean> {
  const request = { stateMachineArn: machineArn(ports, workflow), name, input: JSON.stringify(input) };
  try {
    await callAws(ports, () => ports.aws.sfn.send(new StartExecutionCommand(request)));
    return true;
  } catch (error) {
    if (errorCode(error) !== 'ExecutionAlreadyExists') throw error;
    return (await executionState(ports, executionArn(ports, workflow, name))) !== 'ended';
  }
}

/** The claim's latest execution, if it is of this workflow. */
export function recordedExecution(ports: Ports<'sfn'>, workflow: WorkflowName, claim: NodeClaim): string | undefined {
  const arn = claim.metadata.annotations?.[ANNOTATION.execution];
  return arn?.startsWith(executionArn(ports, workflow, '')) ? arn : undefined;
}

/** Makes sure that this workflow runs for the claim, and gives its execution's name. A name can be used only once, so each new start takes the next. */
export async function ensureWorkflow(
  ports: Ports<'sfn'>,
  kube: KubeClient,
  workflow: 'launch' | 'terminate',
  claim: NodeClaim,
  { evenIfRunning = false } = {},
): Promise<string | undefined> {
  const last = recordedExecution(ports, workflow, claim);
  const state = last ? await executionState(ports, last) : 'absent';
  if (state === 'running' && !evenIfRunning) return last?.split(':').at(-1);
  const first = (Number(last?.split('-').at(-1)) || 1) + (state === 'absent' ? 0 : 1);
  const { name, uid = '' } = claim.metadata;
  const summary = workflow === 'launch' ? launchSummary(claim) : terminationSummary(claim);
  const input: WorkflowInput = { version: 1, subject: { name, uid }, summary };
  for (let attempt = first; attempt < first + UNRECORDED_ATTEMPTS; attempt++) {
    const executionName = `${name.slice(0, 63).replaceAll('.', '-')}-${uid.slice(0, 8)}-${attempt}`;
    const isRunning = await startExecution(ports, workflow, executionName, input);
    // Recorded even when it has ended, so that the next search starts past it.
    await annotateClaim(kube, claim, { [ANNOTATION.execution]: executionArn(ports, workflow, executionName) });
    if (isRunning) return executionName;
  }
  return undefined;
}
