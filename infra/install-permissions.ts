// The installer's rights in AWS. Each is there only when the props call for it, and covers only what they name.
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Stack } from 'aws-cdk-lib/core';
import { type NodeAccess, SPOT_KEY_OPERATIONS } from '../functions/contracts/installation.ts';
import { createSpotRole, spotRoleArn } from './ec2-permissions.ts';

export function createNodeAccessEntries(clusterArn: string, access: readonly NodeAccess[]): PolicyStatement[] {
  if (access.length === 0) return [];
  const roleArns = access.map(({ RoleArn }) => RoleArn);
  return [
    new PolicyStatement({
      actions: ['eks:CreateAccessEntry'],
      resources: [clusterArn],
      conditions: {
        ArnEquals: { 'eks:principalArn': roleArns },
        StringEquals: { 'eks:accessEntryType': [...new Set(access.map(({ Type }) => Type))] },
      },
    }),
    // EKS requires this right to create an access entry for nodes. The installer has no other action that takes a role.
    new PolicyStatement({ actions: ['iam:PassRole'], resources: roleArns }),
  ];
}

export function grantKeysToSpot(stack: Stack, keyArns: readonly string[]): PolicyStatement[] {
  if (keyArns.length === 0) return [];
  return [
    createSpotRole(stack),
    new PolicyStatement({
      actions: ['kms:CreateGrant'],
      resources: [...keyArns],
      conditions: {
        StringEquals: { 'kms:GranteePrincipal': spotRoleArn(stack) },
        'ForAllValues:StringEquals': { 'kms:GrantOperations': [...SPOT_KEY_OPERATIONS] },
      },
    }),
  ];
}
