import { Alarm, ComparisonOperator, type IMetric, MathExpression, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import { Duration } from 'aws-cdk-lib/core';
import type { Construct } from 'constructs';
import type { WorkflowName } from '../../functions/contracts/workflows.ts';
import { capitalised } from '../names.ts';
import { AUDIT_MINUTES, deadLetterMetrics, ownMetric, type Sources } from './sources.ts';

interface AlarmSpec {
  description: string;
  metric: IMetric;
  /** The alarm fires above the threshold, unless `comparison` says otherwise. */
  threshold: number;
  comparison?: ComparisonOperator;
  /** How many periods in a row must breach. */
  periods: number;
  missing: TreatMissingData;
}

/** For a metric that is always reported. Missing data must not clear its alarm. */
const MISSING_KEEPS_STATE = TreatMissingData.IGNORE;
/** For a count that AWS reports only when something happens. */
const MISSING_IS_OK = TreatMissingData.NOT_BREACHING;

const LEAST_FAILURES = 3;
/** One burst of failures can fall into two periods, but not into three. */
const FAILING_PERIODS = 3;
/** Only these need an alarm on errors. The others' failures show as no heartbeat, failed workflows, dead letters or a failed deployment. */
const ALARMED_FUNCTIONS = ['watch', 'consolidate', 'catalog', 'audit'] as const;

export function createAlarms(scope: Construct, sources: Sources): Alarm[] {
  const specs = { ...plannerAlarms(sources), ...failureAlarms(sources), ...auditAlarms(sources) };
  return Object.entries(specs).map(
    ([name, spec]) =>
      new Alarm(scope, name, {
        alarmName: `dovetail-${sources.clusterName}-${name}`,
        alarmDescription: spec.description,
        metric: spec.metric,
        threshold: spec.threshold,
        comparisonOperator: spec.comparison ?? ComparisonOperator.GREATER_THAN_THRESHOLD,
        evaluationPeriods: spec.periods,
        treatMissingData: spec.missing,
      }),
  );
}

function plannerAlarms(sources: Sources): Record<string, AlarmSpec> {
  return {
    NoHeartbeat: {
      description: 'The planner has finished no sweep for 5 minutes, so pods may get no nodes. Run "dovetail logs".',
      metric: ownMetric(sources, 'Heartbeat', 'Sum', 1),
      threshold: 1,
      comparison: ComparisonOperator.LESS_THAN_THRESHOLD,
      periods: 5,
      missing: TreatMissingData.BREACHING,
    },
    PodsPending: {
      description: 'A pod has waited over 15 minutes for a node. Run "dovetail explain pod/NAMESPACE/NAME".',
      metric: ownMetric(sources, 'OldestPendingPodSeconds', 'Maximum', 1),
      threshold: Duration.minutes(15).toSeconds(),
      periods: 2,
      missing: MISSING_KEEPS_STATE,
    },
    SlowDisruption: {
      description: 'A move or a drain has lasted over 20 minutes. Run "dovetail status".',
      metric: ownMetric(sources, 'OldestDisruptionSeconds', 'Maximum', 1),
      threshold: Duration.minutes(20).toSeconds(),
      periods: 1,
      missing: MISSING_KEEPS_STATE,
    },
    Halted: {
      description: 'A rollout, the sweep, repair or a pool has stopped and needs a person. Run "dovetail status".',
      // A failing pool's halt lapses while it tries again; over a shorter period the alarm would flap.
      metric: ownMetric(sources, 'Halts', 'Maximum', 15),
      threshold: 0,
      periods: 1,
      missing: MISSING_KEEPS_STATE,
    },
  };
}

function failureAlarms(sources: Sources): Record<string, AlarmSpec> {
  const anyOf = (description: string, metric: IMetric, periods = 1): AlarmSpec => ({
    description,
    metric,
    threshold: 0,
    periods,
    missing: MISSING_IS_OK,
  });
  const deadLetters = deadLetterMetrics(sources).map(([name, metric]) => [
    `${capitalised(name)}DeadLetters`,
    anyOf(`The ${name} function gave up on a message. Run "dovetail logs", then purge its dead-letter queue.`, metric),
  ]);
  return {
    LaunchesFailing: anyOf(
      'Most launches have failed for 30 minutes. Run "kubectl get events -A --field-selector type=Warning".',
      mostlyFailing(sources, 'launch', Duration.minutes(10)),
      FAILING_PERIODS,
    ),
    MovesFailing: anyOf(
      'Most moves have rolled back for 3 hours. Each failed Disrupt execution gives its cause.',
      mostlyFailing(sources, 'disrupt', Duration.hours(1)),
      FAILING_PERIODS,
    ),
    TerminationFailed: anyOf(
      'A Terminate execution failed, so an instance may still be running. The execution gives its cause.',
      sources.workflows.terminate.metricFailed({ period: Duration.minutes(15) }),
    ),
    FunctionsFailing: anyOf(
      `For 45 minutes there have been errors in ${ALARMED_FUNCTIONS.join(', ')}, or one of them. Run "dovetail logs".`,
      new MathExpression({
        expression: `SUM([${ALARMED_FUNCTIONS.join(', ')}])`,
        usingMetrics: Object.fromEntries(
          ALARMED_FUNCTIONS.map((name) => [name, sources.functions[name].lambda.metricErrors()]),
        ),
        label: 'Errors',
        period: Duration.minutes(AUDIT_MINUTES),
      }),
      FAILING_PERIODS,
    ),
    ...Object.fromEntries(deadLetters),
  };
}

/** A large cluster has many launches without capacity and moves that roll back, so the alarm compares with successes. */
function mostlyFailing({ workflows }: Sources, name: WorkflowName, period: Duration): IMetric {
  return new MathExpression({
    expression: `IF((failed >= ${LEAST_FAILURES}) AND (failed > FILL(succeeded, 0)), failed, 0)`,
    usingMetrics: { failed: workflows[name].metricFailed(), succeeded: workflows[name].metricSucceeded() },
    label: 'Failed, when most did',
    period,
  });
}

function auditAlarms(sources: Sources): Record<string, AlarmSpec> {
  return {
    UnexplainedExcess: {
      description: 'Two audits in a row found over 5% of excess cost that nothing explains. Run "dovetail audit".',
      metric: ownMetric(sources, 'UnexplainedExcessPercent', 'Maximum', AUDIT_MINUTES),
      threshold: 5,
      periods: 2,
      missing: MISSING_KEEPS_STATE,
    },
    AuditDisagrees: {
      description: 'The audit and the planner count the cluster differently. Run "dovetail audit".',
      metric: ownMetric(sources, 'AuditDisagreements', 'Maximum', AUDIT_MINUTES),
      threshold: 0,
      periods: 1,
      missing: MISSING_KEEPS_STATE,
    },
  };
}
