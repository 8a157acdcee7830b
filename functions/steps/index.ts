import { EC2Client } from '@aws-sdk/client-ec2';
import { EKSClient } from '@aws-sdk/client-eks';
import { S3Client } from '@aws-sdk/client-s3';
import { SFNClient } from '@aws-sdk/client-sfn';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaPorts } from '../lambda.ts';
import { withSourceLines } from '../stack-traces.ts';
import { createStepsHandler } from './handler.ts';

const eks = new EKSClient(CLIENT_CONFIG);
const aws = {
  eks,
  ec2: new EC2Client(CLIENT_CONFIG),
  s3: new S3Client(CLIENT_CONFIG),
  sfn: new SFNClient(CLIENT_CONFIG),
  sqs: new SQSClient(CLIENT_CONFIG),
};

export const handler = withSourceLines(createStepsHandler(lambdaPorts('steps', aws, eks.config.credentials)));
