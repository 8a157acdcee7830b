import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaHandler } from '../lambda.ts';
import { createWatchHandler } from './handler.ts';

export const handler = lambdaHandler('watch', createWatchHandler, { sqs: new SQSClient(CLIENT_CONFIG) });
