// Decides a class's status from AWS's answers. Nothing here reads or writes.

import { CAPACITY_CONDITION, type ClassCapacity, classCapacityOf } from '../../shared/catalog/reservations/record.ts';
import { conditionOf, withConditions } from '../../shared/model/conditions.ts';
import { canonicalJson } from '../../shared/model/hash.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import type { Condition } from '../../shared/model/kube.ts';
import { describeFinding, errorsIn, type Finding } from '../../shared/validation/finding.ts';
import { type KubeEvent, normal, warning } from '../adapters/kube/events.ts';
import type { ClassStatus, Resolution } from './resolution.ts';

const CONDITION_OF = {
  subnets: 'SubnetsReady',
  securityGroups: 'SecurityGroupsReady',
  amis: 'AMIsReady',
  instanceProfile: 'InstanceProfileReady',
  capacityReservations: 'CapacityReservationsReady',
  placementGroup: 'PlacementGroupReady',
} as const;

/** The advice for a lookup that AWS refuses. */
const FIX_OF: Record<Part, string> = {
  subnets: 'check the terms, and that no service control policy forbids ec2:DescribeSubnets',
  securityGroups: 'check the terms, and that no service control policy forbids ec2:DescribeSecurityGroups',
  amis: 'check the terms, and deploy the stack with each ssmParameter outside /aws/service/ in its ssmParameters',
  instanceProfile:
    "name the stack's node role, or deploy the stack with this one in extraNodeRoleNames or windowsNodeRoleNames",
  capacityReservations: 'check that no service control policy forbids ec2:DescribeCapacityReservations',
  placementGroup: 'check that no service control policy forbids ec2:DescribePlacementGroups',
};

export type Part = keyof typeof CONDITION_OF;
export const PARTS = Object.keys(CONDITION_OF) as Part[];

/** AWS gave no answer. */
export interface Unanswered {
  cause: string;
  isTransient: boolean;
}

/** The placement group has a condition, and no field of the status. */
export const FIELDS = PARTS.filter((part) => part !== 'placementGroup');

export type Answers = { [Each in (typeof FIELDS)[number]]?: Resolution<ClassStatus[Each]> | Unanswered } & {
  capacityReservations?: Unanswered | { counts?: ClassCapacity['reservations'] };
  placementGroup?: Resolution<ClassCapacity['placementGroup']> | Unanswered;
};

/** The CRD allows 32,768 characters, and people read far fewer. */
const LONGEST_MESSAGE = 2000;

/** Whether the part's value came from the spec as it is now. */
export function isResolved(nodeClass: EC2NodeClass, part: Part): boolean {
  const condition = conditionOf(nodeClass, CONDITION_OF[part]);
  return condition?.status === 'True' && condition.observedGeneration === nodeClass.metadata.generation;
}

export function nextStatus(
  nodeClass: EC2NodeClass,
  findings: readonly Finding[],
  answers: Answers,
  nowMs: number,
): ClassStatus {
  const status: ClassStatus = { ...nodeClass.status };
  for (const part of FIELDS) {
    const answer = answers[part];
    if (answer && !('cause' in answer)) Object.assign(status, { [part]: 'found' in answer ? answer.found : undefined });
  }
  const conditions = [
    validationCondition(findings),
    ...PARTS.map((part) => partCondition(nodeClass, part, answers[part])),
  ];
  const observed = [...conditions, readyCondition(conditions)].map((condition) => ({
    ...condition,
    message: condition.message?.slice(0, LONGEST_MESSAGE),
    observedGeneration: nodeClass.metadata.generation,
  }));
  const message = nextCapacity(nodeClass, answers);
  const counted: Condition[] = message ? [{ type: CAPACITY_CONDITION, status: 'True', message }] : [];
  const kept = status.conditions?.filter(({ type }) => message || type !== CAPACITY_CONDITION);
  return { ...status, conditions: withConditions(kept, [...observed, ...counted], nowMs) };
}

/** The record, or undefined if the class needs none. What AWS left unanswered stays as it was. */
function nextCapacity(nodeClass: EC2NodeClass, { capacityReservations, placementGroup }: Answers): string | undefined {
  const record: ClassCapacity = { ...classCapacityOf(nodeClass), version: 1 };
  if (capacityReservations && !('cause' in capacityReservations))
    record.reservations = 'counts' in capacityReservations ? capacityReservations.counts : undefined;
  if (placementGroup && !('cause' in placementGroup))
    record.placementGroup = 'found' in placementGroup ? placementGroup.found : undefined;
  return record.reservations || record.placementGroup ? canonicalJson(record) : undefined;
}

function validationCondition(findings: readonly Finding[]): Condition {
  const type = 'ValidationSucceeded';
  const errors = errorsIn(findings);
  if (errors.length === 0) return { type, status: 'True', message: findings.map(describeFinding).join('. ') };
  return { type, status: 'False', reason: 'ValidationFailed', message: errors.map(describeFinding).join('. ') };
}

function partCondition(nodeClass: EC2NodeClass, part: Part, answer: Answers[Part]): Condition {
  const type = CONDITION_OF[part];
  if (!answer) return { type, status: 'Unknown', reason: 'AwaitingValidSpec', message: 'the spec has errors' };
  if ('found' in answer) return { type, status: 'True', ...answer.warning };
  if ('reason' in answer) return { type, status: 'False', ...answer };

  // AWS's last answer for this very spec is kept. An answer for an older spec must not launch nodes.
  const last = conditionOf(nodeClass, type);
  const isCurrent = last?.observedGeneration === nodeClass.metadata.generation;
  if (last && isCurrent && (last.status === 'True' || answer.isTransient)) return last;
  const { cause, isTransient } = answer;
  if (!isTransient) return { type, status: 'False', reason: 'LookupFailed', message: `${cause}; ${FIX_OF[part]}` };
  const message = `AWS did not answer (${cause}); Dovetail keeps trying`;
  return { type, status: 'Unknown', reason: 'AwaitingAWS', message };
}

function readyCondition(conditions: readonly Condition[]): Condition {
  for (const [status, reason] of [
    ['False', 'UnhealthyDependents'],
    ['Unknown', 'ReconcilingDependents'],
  ] as const) {
    const causes = conditions.filter((condition) => condition.status === status);
    const message = causes.map((cause) => `${cause.type}=${status}: ${cause.message}`).join('. ');
    if (causes.length > 0) return { type: 'Ready', status, reason, message };
  }
  return { type: 'Ready', status: 'True' };
}

/** What a user who runs `kubectl describe` should learn from a change of status. */
export function eventsOf(before: EC2NodeClass, after: EC2NodeClass): KubeEvent[] {
  const changed = (type: string): Condition | undefined => {
    const [was, is] = [conditionOf(before, type), conditionOf(after, type)];
    return was?.status === is?.status && was?.message === is?.message ? undefined : is;
  };
  const events: KubeEvent[] = [];
  for (const type of ['ValidationSucceeded', ...Object.values(CONDITION_OF)]) {
    const { status, reason = type, message } = changed(type) ?? {};
    if (message && status === 'False') events.push(warning(reason, message));
    if (message && status === 'True')
      events.push(warning(type === 'ValidationSucceeded' ? 'ValidationWarning' : reason, message));
  }
  const [oldImages, newImages] = [before, after].map(({ status }) =>
    status?.amis
      ?.map((ami) => ami.id)
      .sort()
      .join(', '),
  );
  if (oldImages && newImages && oldImages !== newImages)
    events.push(normal('AMIsChanged', `New nodes boot ${newImages}`));
  if (changed('Ready')?.status === 'True') events.push(normal('Ready', 'Nodes can launch'));
  return events;
}
