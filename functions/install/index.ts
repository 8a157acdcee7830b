import { EC2Client } from '@aws-sdk/client-ec2';
import { EKSClient } from '@aws-sdk/client-eks';
import { IAMClient } from '@aws-sdk/client-iam';
import { KMSClient } from '@aws-sdk/client-kms';
import { CLIENT_CONFIG, lambdaPorts } from '../lambda.ts';
import { withSourceLines } from '../stack-traces.ts';
import { createInstallHandler } from './handler.ts';

const eks = new EKSClient(CLIENT_CONFIG);
const aws = { eks, ec2: new EC2Client(CLIENT_CONFIG), iam: new IAMClient(CLIENT_CONFIG) };
const ports = lambdaPorts('install', aws, eks.config.credentials);

export const handler = withSourceLines(createInstallHandler({ ...ports, kms: new KMSClient(CLIENT_CONFIG) }));
