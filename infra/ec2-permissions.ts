// Every right to change something in EC2. Each is tied to this cluster's tags, or to what the props name.

import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Stack } from 'aws-cdk-lib/core';
import { SPOT_ROLE_PATH, SPOT_SERVICE } from '../functions/contracts/installation.ts';
import { TAG } from '../shared/model/names.ts';
import type { NodeAutoscalerProps } from './props.ts';

const LAUNCH = ['ec2:CreateFleet', 'ec2:RunInstances'];
const CREATED_BY_LAUNCH = ['fleet', 'instance', 'volume', 'network-interface', 'spot-instances-request'];
/** This tag names the stack that added a discovery tag, so that the stack never removes one that was there before. */
const TAGGED_BY = 'dovetail/tagged-by';

type Conditions = Record<'StringEquals' | 'StringLike', Record<string, unknown>>;

function ec2Arn(stack: Stack, resource: string, { id = '*', account = stack.account } = {}): string {
  return stack.formatArn({ service: 'ec2', account, resource, resourceName: id });
}

function ownerTags(source: 'ResourceTag' | 'RequestTag', clusterName: string): Conditions {
  return {
    StringEquals: {
      [`aws:${source}/${TAG.cluster(clusterName)}`]: 'owned',
      ...(source === 'RequestTag' && { [`aws:RequestTag/${TAG.eksCluster}`]: clusterName }),
    },
    StringLike: { [`aws:${source}/${TAG.nodePool}`]: '*' },
  };
}

export function terminateInstances(stack: Stack, clusterName: string): PolicyStatement {
  return new PolicyStatement({
    actions: ['ec2:TerminateInstances'],
    resources: [ec2Arn(stack, 'instance')],
    conditions: ownerTags('ResourceTag', clusterName),
  });
}

export function deleteLaunchTemplates(stack: Stack, clusterName: string): PolicyStatement {
  return new PolicyStatement({
    actions: ['ec2:DeleteLaunchTemplate'],
    resources: [ec2Arn(stack, 'launch-template')],
    conditions: ownerTags('ResourceTag', clusterName),
  });
}

export function launchInstances(stack: Stack, clusterName: string, nodeRoleArns: string[]): PolicyStatement[] {
  const created = CREATED_BY_LAUNCH.map((resource) => ec2Arn(stack, resource));
  const templates = ec2Arn(stack, 'launch-template');
  const requested = ownerTags('RequestTag', clusterName);
  return [
    new PolicyStatement({
      actions: LAUNCH,
      resources: [
        ...['image', 'snapshot'].map((resource) => ec2Arn(stack, resource, { account: '' })),
        // These ARNs match any account, since another account may share the resources.
        ...['subnet', 'security-group', 'capacity-reservation', 'placement-group'].map((resource) =>
          ec2Arn(stack, resource, { account: '*' }),
        ),
      ],
    }),
    new PolicyStatement({ actions: LAUNCH, resources: [templates], conditions: ownerTags('ResourceTag', clusterName) }),
    new PolicyStatement({ actions: LAUNCH, resources: created, conditions: requested }),
    new PolicyStatement({ actions: ['ec2:CreateLaunchTemplate'], resources: [templates], conditions: requested }),
    new PolicyStatement({
      actions: ['ec2:CreateTags'],
      resources: [...created, templates],
      conditions: {
        ...requested,
        StringEquals: {
          ...requested.StringEquals,
          'ec2:CreateAction': ['CreateFleet', 'RunInstances', 'CreateLaunchTemplate'],
        },
      },
    }),
    new PolicyStatement({
      actions: ['iam:PassRole'],
      resources: nodeRoleArns,
      conditions: { StringEquals: { 'iam:PassedToService': ['ec2.amazonaws.com', 'ec2.amazonaws.com.cn'] } },
    }),
    // EC2 makes this role, with the caller's rights, at an account's first Spot launch.
    createSpotRole(stack),
  ];
}

export function spotRoleArn(stack: Stack): string {
  return stack.formatArn({ service: 'iam', region: '', resource: 'role', resourceName: SPOT_ROLE_PATH });
}

export function createSpotRole(stack: Stack): PolicyStatement {
  return new PolicyStatement({
    actions: ['iam:CreateServiceLinkedRole'],
    resources: [spotRoleArn(stack)],
    conditions: { StringEquals: { 'iam:AWSServiceName': SPOT_SERVICE } },
  });
}

/** EC2 encrypts volumes with the rights of whoever launches. Without these rights an instance terminates as it starts. */
export function useVolumeKeys(stack: Stack, keyArns: readonly string[]): PolicyStatement[] {
  if (keyArns.length === 0) return [];
  const throughEc2 = { StringLike: { 'kms:ViaService': `ec2.${stack.region}.amazonaws.com*` } };
  return [
    new PolicyStatement({
      actions: [
        'kms:Decrypt',
        'kms:DescribeKey',
        'kms:GenerateDataKeyWithoutPlaintext',
        'kms:ReEncryptFrom',
        'kms:ReEncryptTo',
      ],
      resources: [...keyArns],
      conditions: throughEc2,
    }),
    new PolicyStatement({
      actions: ['kms:CreateGrant'],
      resources: [...keyArns],
      conditions: { ...throughEc2, Bool: { 'kms:GrantIsForAWSResource': 'true' } },
    }),
  ];
}

export function tagForDiscovery(stack: Stack, props: NodeAutoscalerProps): PolicyStatement[] {
  const { subnetIds = [], securityGroupIds = [] } = props;
  const arns = (subnets: readonly string[], groups: readonly string[]): string[] => [
    ...subnets.map((id) => ec2Arn(stack, 'subnet', { id, account: '*' })),
    ...groups.map((id) => ec2Arn(stack, 'security-group', { id, account: '*' })),
  ];
  const named = arns(subnetIds, securityGroupIds);
  // DeleteTags with no keys deletes every tag, and ForAllValues alone would allow it.
  const onlyOurKeys = {
    'ForAllValues:StringEquals': { 'aws:TagKeys': [TAG.discovery, TAGGED_BY] },
    Null: { 'aws:TagKeys': 'false' },
  };
  // CloudFormation updates this policy before the custom resource, so an ID dropped from the props is no longer
  // named here when its tags are removed.
  const untagDropped = new PolicyStatement({
    actions: ['ec2:DeleteTags'],
    resources: arns(['*'], ['*']),
    conditions: { ...onlyOurKeys, StringEquals: { [`aws:ResourceTag/${TAGGED_BY}`]: stack.stackId } },
  });
  if (named.length === 0) return [untagDropped];
  const actions = ['ec2:CreateTags', 'ec2:DeleteTags'];
  return [new PolicyStatement({ actions, resources: named, conditions: onlyOurKeys }), untagDropped];
}
