import { EKSClient } from '@aws-sdk/client-eks';
import { SFNClient } from '@aws-sdk/client-sfn';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG, lambdaPorts } from '../lambda.ts';
import { withSourceLines } from '../stack-traces.ts';
import { createInterruptHandler } from './handler.ts';

const eks = new EKSClient(CLIENT_CONFIG);
const aws = { eks, sfn: new SFNClient(CLIENT_CONFIG), sqs: new SQSClient(CLIENT_CONFIG) };

export const handler = withSourceLines(createInterruptHandler(lambdaPorts('interrupt', aws, eks.config.credentials)));
