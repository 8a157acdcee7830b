import { S3Client } from '@aws-sdk/client-s3';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaHandler } from '../lambda.ts';
import { createConsolidateHandler } from './handler.ts';

export const handler = lambdaHandler('consolidate', createConsolidateHandler, {
  s3: new S3Client(CLIENT_CONFIG),
  sqs: new SQSClient(CLIENT_CONFIG),
});
