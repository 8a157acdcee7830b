import { EC2Client } from '@aws-sdk/client-ec2';
import { S3Client } from '@aws-sdk/client-s3';
import { CLIENT_CONFIG, lambdaHandler } from '../lambda.ts';
import { createAuditHandler } from './handler.ts';

export const handler = lambdaHandler('audit', createAuditHandler, {
  ec2: new EC2Client(CLIENT_CONFIG),
  s3: new S3Client(CLIENT_CONFIG),
});
