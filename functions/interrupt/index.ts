import { SFNClient } from '@aws-sdk/client-sfn';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaHandler } from '../lambda.ts';
import { createInterruptHandler } from './handler.ts';

export const handler = lambdaHandler('interrupt', createInterruptHandler, {
  sfn: new SFNClient(CLIENT_CONFIG),
  sqs: new SQSClient(CLIENT_CONFIG),
});
