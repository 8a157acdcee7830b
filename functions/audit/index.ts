import { EC2Client } from '@aws-sdk/client-ec2';
import { EKSClient } from '@aws-sdk/client-eks';
import { S3Client } from '@aws-sdk/client-s3';
import { CLIENT_CONFIG, lambdaPorts } from '../lambda.ts';
import { withSourceLines } from '../stack-traces.ts';
import { createAuditHandler } from './handler.ts';

const eks = new EKSClient(CLIENT_CONFIG);
const aws = { eks, ec2: new EC2Client(CLIENT_CONFIG), s3: new S3Client(CLIENT_CONFIG) };

export const handler = withSourceLines(createAuditHandler(lambdaPorts('audit', aws, eks.config.credentials)));
