// What the checks look at.
import type { EC2Client } from '@aws-sdk/client-ec2';
import type { Cluster, EKSClient } from '@aws-sdk/client-eks';
import type { IAMClient } from '@aws-sdk/client-iam';
import type { KMSClient } from '@aws-sdk/client-kms';
import type { LambdaClient } from '@aws-sdk/client-lambda';
import type { SSMClient } from '@aws-sdk/client-ssm';
import type { Installation } from '../../functions/install/installations.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import type { Outcome } from './result.ts';

export interface Account {
  region: string;
  clusterName: string;
  ec2: Pick<EC2Client, 'send'>;
  eks: Pick<EKSClient, 'send'>;
  iam: Pick<IAMClient, 'send'>;
  kms: Pick<KMSClient, 'send'>;
  lambda: Pick<LambdaClient, 'send'>;
  ssm: Pick<SSMClient, 'send'>;
}

/** `unknown` when the cluster, which holds the record, could not be read. */
export type Deployed = Installation | 'no' | 'unknown';

export interface Subject {
  aws: Account;
  cluster: Cluster;
  classes: EC2NodeClass[];
  deployed: Deployed;
}

export function installationOf(deployed: Deployed): Installation | undefined {
  return typeof deployed === 'object' ? deployed : undefined;
}

/** A missing grant is a note before a deploy, and a failure after one, because nodes that need it cannot launch. */
export function notGranted(deployed: Deployed, what: string, key: string, value: string): Outcome {
  const context = { [key]: [value] };
  return installationOf(deployed)
    ? {
        status: 'failure',
        detail: `The stack was not given ${what}`,
        fix: `Add ${value} to ${key}, and deploy again`,
        context,
      }
    : { status: 'note', detail: `The stack must be given ${what}`, fix: `Deploy with ${value} in ${key}`, context };
}
