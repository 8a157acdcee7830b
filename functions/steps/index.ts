import { EC2Client } from '@aws-sdk/client-ec2';
import { S3Client } from '@aws-sdk/client-s3';
import { SFNClient } from '@aws-sdk/client-sfn';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaHandler } from '../lambda.ts';
import { createStepsHandler } from './handler.ts';

export const handler = lambdaHandler('steps', createStepsHandler, {
  ec2: new EC2Client(CLIENT_CONFIG),
  s3: new S3Client(CLIENT_CONFIG),
  sfn: new SFNClient(CLIENT_CONFIG),
  sqs: new SQSClient(CLIENT_CONFIG),
});
