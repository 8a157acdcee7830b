// What Step Functions and the steps function send each other. The construct must not import this file: it ships without zod.
import * as z from 'zod/mini';
import { STEP_NAMES } from './workflows.ts';

const summary = z.record(z.string(), z.unknown());

const workflowInput = z.object({
  version: z.literal(1),
  /** A claim for Launch and Terminate, a move for Disrupt. */
  subject: z.object({ name: z.string(), uid: z.optional(z.string()) }),
  summary,
});
/** An execution's input. Steps read the current state from the cluster; the summary is for people. */
export type WorkflowInput = z.infer<typeof workflowInput>;

const stepResult = z.object({
  /**
   * - `done`: go to the next step; after the last, succeed.
   * - `wait`: wait `waitSeconds`, then run this step again.
   * - `stop`: succeed now. The subject is gone, or a fresh execution will carry on.
   * - `failed`: run the workflow's clean-up step, if it has one, then fail.
   */
  outcome: z.enum(['done', 'wait', 'stop', 'failed']),
  waitSeconds: z.number(),
  /** What happened, in a sentence. */
  note: z.string(),
  /** Set where the step's next run depends on it: the API refused an eviction, or EC2 did not list the instance. */
  waitingFor: z.optional(z.enum(['eviction', 'instance'])),
  /** Tasks run so far, so that an execution can stop short of the history limit. */
  tasks: z.number(),
  /** For the execution's output. */
  summary: z.optional(summary),
});
export type StepResult = z.infer<typeof stepResult>;

const stepEvent = z.object({
  step: z.enum(STEP_NAMES),
  /** `$$.Execution.Name` */
  execution: z.string(),
  /** `$$.Execution.Input` */
  input: workflowInput,
  /** The result of the task before, in this step or the last. The first task gets `{}`. */
  previous: z.partial(stepResult),
});
export type StepEvent = z.infer<typeof stepEvent>;

export const STEP_EVENT_FORMAT = {
  schema: stepEvent,
  place: "The step's event",
  root: 'event',
  fix: 'Leave it to Dovetail to start its workflows, or deploy the release that started this one',
};
