import { EKSClient } from '@aws-sdk/client-eks';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaPorts } from '../lambda.ts';
import { withSourceLines } from '../stack-traces.ts';
import { createWatchHandler } from './handler.ts';

const eks = new EKSClient(CLIENT_CONFIG);
const aws = { eks, sqs: new SQSClient(CLIENT_CONFIG) };

export const handler = withSourceLines(createWatchHandler(lambdaPorts('watch', aws, eks.config.credentials)));
