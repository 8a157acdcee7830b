import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import type { IStateMachine } from 'aws-cdk-lib/aws-stepfunctions';
import { Duration } from 'aws-cdk-lib/core';
import { METRIC_NAMESPACE, type MetricName, metricDimensions } from '../../functions/contracts/metrics.ts';
import type { WorkflowName } from '../../functions/contracts/workflows.ts';
import type { Functions } from '../functions.ts';
import type { Queues } from '../queues.ts';

/** The resources that alarms, graphs and log queries read. */
export interface Sources {
  clusterName: string;
  functions: Functions;
  queues: Queues;
  workflows: Record<WorkflowName, IStateMachine>;
}

export function ownMetric({ clusterName }: Sources, metricName: MetricName, statistic: string, minutes = 5): Metric {
  return new Metric({
    namespace: METRIC_NAMESPACE,
    metricName,
    dimensionsMap: metricDimensions(clusterName),
    statistic,
    period: Duration.minutes(minutes),
  });
}

export function deadLetterMetrics({ queues }: Sources): [queueName: string, metric: Metric][] {
  return Object.entries(queues).flatMap(([name, { deadLetterQueue }]) =>
    deadLetterQueue ? [[name, deadLetterQueue.queue.metricApproximateNumberOfMessagesVisible()]] : [],
  );
}

/** The audit runs this often, so its metrics would be mostly gaps at a shorter period. */
export const AUDIT_MINUTES = 15;
