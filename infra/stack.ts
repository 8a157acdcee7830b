import { type App, CfnOutput, Stack } from 'aws-cdk-lib/core';
import { checkProps } from './check-props.ts';
import { stackName } from './names.ts';
import { NodeAutoscaler } from './node-autoscaler.ts';
import type { NodeAutoscalerProps } from './props.ts';

/** One cluster's stack. It names no account or Region, so it deploys wherever the credentials point. */
export function createStack(app: App, props: NodeAutoscalerProps): Stack {
  // The stack's name comes from the props, so they are checked before the construct is created.
  checkProps(props);
  const stack = new Stack(app, stackName(props.clusterName), {
    description: `Dovetail node autoscaler for the EKS cluster ${props.clusterName}`,
  });
  const autoscaler = new NodeAutoscaler(stack, 'Autoscaler', props);
  new CfnOutput(stack, 'NodeRoleName', {
    value: autoscaler.nodeRoleName,
    description: 'For spec.role in an EC2NodeClass',
  });
  new CfnOutput(stack, 'NodeInstanceProfileName', {
    value: autoscaler.nodeInstanceProfileName,
    description: 'For spec.instanceProfile in an EC2NodeClass that names no role',
  });
  new CfnOutput(stack, 'AlarmTopicArn', {
    value: autoscaler.alarmTopicArn,
    description: 'Subscribe to hear the alarms',
  });
  return stack;
}
