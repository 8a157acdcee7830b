import { EKSClient } from '@aws-sdk/client-eks';
import { S3Client } from '@aws-sdk/client-s3';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaPorts } from '../lambda.ts';
import { withSourceLines } from '../stack-traces.ts';
import { createConsolidateHandler } from './handler.ts';

const eks = new EKSClient(CLIENT_CONFIG);
const aws = { eks, s3: new S3Client(CLIENT_CONFIG), sqs: new SQSClient(CLIENT_CONFIG) };

export const handler = withSourceLines(
  createConsolidateHandler(lambdaPorts('consolidate', aws, eks.config.credentials)),
);
