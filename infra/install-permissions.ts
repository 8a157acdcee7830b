// The installer's rights in AWS. Each is there only when the props call for it, and covers only what they name.
import type { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Stack } from 'aws-cdk-lib/core';
import { type NodeAccess, SPOT_KEY_OPERATIONS } from '../functions/contracts/installation.ts';
import { allow } from './allow.ts';
import { createSpotRole, spotRoleArn } from './ec2-permissions.ts';

export function createNodeAccessEntries(clusterArn: string, access: readonly NodeAccess[]): PolicyStatement[] {
  if (access.length === 0) return [];
  const roleArns = access.map(({ RoleArn }) => RoleArn);
  return [
    allow(['eks:CreateAccessEntry'], [clusterArn], {
      ArnEquals: { 'eks:principalArn': roleArns },
      StringEquals: { 'eks:accessEntryType': [...new Set(access.map(({ Type }) => Type))] },
    }),
    // EKS requires this right to create an access entry for nodes. The installer has no other action that takes a role.
    allow(['iam:PassRole'], roleArns),
  ];
}

export function grantKeysToSpot(stack: Stack, keyArns: readonly string[]): PolicyStatement[] {
  if (keyArns.length === 0) return [];
  return [
    createSpotRole(stack),
    allow(['kms:CreateGrant'], keyArns, {
      StringEquals: { 'kms:GranteePrincipal': spotRoleArn(stack) },
      'ForAllValues:StringEquals': { 'kms:GrantOperations': [...SPOT_KEY_OPERATIONS] },
    }),
  ];
}
