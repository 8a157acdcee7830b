import validate from 'asl-validator';
import { StateMachine } from 'aws-local-stepfunctions';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import type { StepEvent, StepResult } from '../../functions/contracts/step-event.ts';
import { WORKFLOWS, type WorkflowName } from '../../functions/contracts/workflows.ts';
import { type Json, synthesize } from './template.ts';

// The interpreter needs it, and Node 20 lacks it.
(Promise as Json).withResolvers ??= () => {
  const settlers = {};
  return Object.assign(settlers, {
    promise: new Promise((resolve, reject) => Object.assign(settlers, { resolve, reject })),
  });
};

const stack = synthesize();
const NAMES = Object.keys(WORKFLOWS) as WorkflowName[];
const INPUT = { version: 1, subject: { name: 'general-abcde' }, summary: {} };

const machine = (name: WorkflowName) =>
  stack
    .ofType('AWS::StepFunctions::StateMachine')
    .find(({ Properties }) => Properties.StateMachineName === `dovetail-prod-${name}`)!.Properties;
const definition = (name: WorkflowName) => JSON.parse(machine(name).DefinitionString);

type Answer = Partial<StepResult> | Error;
const lambdaError = (name: string, message: string) => Object.assign(new Error(message), { name });

/** Runs the synthesized definition. Each step gives its listed answers in turn, and then `done`. */
async function run(name: WorkflowName, answers: Record<string, Answer[]> = {}) {
  const calls: (StepEvent & { atSeconds: number })[] = [];
  const startMs = Date.now();
  const handler = async (event: Json) => {
    calls.push({ ...event, atSeconds: (Date.now() - startMs) / 1000 });
    const answer = answers[event.step]?.shift();
    if (answer instanceof Error) throw answer;
    return { outcome: 'done', waitSeconds: 0, note: `${event.step} ran`, tasks: calls.length, ...answer };
  };
  const handlers = Object.fromEntries(Object.keys(definition(name).States).map((state) => [state, handler]));
  const engine = new StateMachine(definition(name), { validationOptions: { noValidate: true } });
  const execution = engine.run(INPUT, {
    context: { Execution: { Name: 'first', Input: INPUT } },
    overrides: { taskResourceLocalHandlers: handlers as Json },
  });
  execution.result.catch(() => {});
  await vi.runAllTimersAsync();
  let end: Json;
  for await (const event of execution.eventLogs) end = event;
  return { calls, steps: calls.map(({ step }) => step), end };
}

beforeEach(() => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] }));
afterEach(() => vi.useRealTimers());

describe.each(NAMES)('%s', (name) => {
  it('is valid States Language, by a validator that can tell', () => {
    const check = (states: Json) => validate(states, { checkPaths: true, checkArn: false });
    expect(check(definition(name)).errors).toEqual([]);
    expect(check({ ...definition(name), StartAt: 'Nowhere' }).isValid).toBe(false);
  });

  it('calls the steps function, with a role that can do nothing else', () => {
    const steps = stack.lambda('steps').id;
    const tasks = Object.values<Json>(definition(name).States).filter((state) => state.Type === 'Task');
    expect(new Set(tasks.map((task) => task.Resource))).toEqual(new Set([steps]));
    const policy = stack
      .ofType('AWS::IAM::Policy')
      .find(({ Properties }) => Properties.Roles[0] === machine(name).RoleArn);
    expect(policy!.Properties.PolicyDocument.Statement).toEqual([
      { Effect: 'Allow', Action: 'lambda:InvokeFunction', Resource: steps },
    ]);
  });

  it('runs its steps in order, each with the input and the last result', async () => {
    const { calls, steps, end } = await run(name);
    expect(steps).toEqual(WORKFLOWS[name].steps.map(({ step }) => step));
    expect(calls.map(({ input }) => input)).toEqual(calls.map(() => INPUT));
    expect(calls.map(({ execution }) => execution)).toEqual(calls.map(() => 'first'));
    expect(calls[0]!.previous).toEqual({});
    expect(calls[2]!.previous).toMatchObject({ note: `${steps[1]} ran`, tasks: 2 });
    expect(end).toMatchObject({ type: 'ExecutionSucceeded', output: { note: `${steps.at(-1)} ran` } });
  });
});

it('waits as long as a step asks, and runs it again', async () => {
  const { calls } = await run('launch', { 'await-node': [{ outcome: 'wait', waitSeconds: 7 }] });
  expect(calls.map(({ step, atSeconds }) => `${atSeconds} ${step}`)).toEqual([
    '0 create-instance',
    '0 await-node',
    '7 await-node',
    '7 seat-pods',
  ]);
});

it('succeeds at once on stop', async () => {
  const { steps, end } = await run('launch', { 'create-instance': [{ outcome: 'stop', note: 'The claim is gone' }] });
  expect(steps).toEqual(['create-instance']);
  expect(end).toMatchObject({ type: 'ExecutionSucceeded', output: { note: 'The claim is gone' } });
});

it("cleans up after a failure, for as long as that takes, and fails with the clean-up's note", async () => {
  const { calls, steps, end } = await run('disrupt', {
    'look-again': [{ outcome: 'failed', note: 'A pod arrived' }],
    'roll-back': [{ outcome: 'wait', waitSeconds: 5 }, { note: 'Rolled back' }],
  });
  expect(steps).toEqual(['taint-nodes', 'look-again', 'roll-back', 'roll-back']);
  expect(calls[2]!.previous.note).toBe('A pod arrived');
  expect(end).toMatchObject({ type: 'ExecutionFailed', Error: 'Dovetail.Failed', Cause: 'Rolled back' });
});

it('fails with the note where there is no clean-up step', async () => {
  const { steps, end } = await run('terminate', { 'drain-node': [{ outcome: 'failed', note: 'No luck' }] });
  expect(steps).toEqual(['drain-node']);
  expect(end).toMatchObject({ type: 'ExecutionFailed', Cause: 'No luck' });
});

it.each([
  ['Lambda.TooManyRequestsException', 10],
  ['Sandbox.Timedout', 10],
  ['KubeError', 5],
])('survives %s %i times', async (error, times) => {
  const { end } = await run('launch', { 'await-node': Array(times).fill(lambdaError(error, 'Not now')) });
  expect(end.type).toBe('ExecutionSucceeded');
});

it('hands a lasting error to the clean-up step', async () => {
  const { calls, end } = await run('launch', { 'seat-pods': Array(99).fill(lambdaError('KubeError', 'Forbidden')) });
  expect(calls.at(-1)).toMatchObject({ step: 'abandon-launch', previous: { outcome: 'failed', note: 'Forbidden' } });
  expect(end.type).toBe('ExecutionFailed');
});

it('fails with the cause when the clean-up step keeps throwing', async () => {
  const { end } = await run('launch', {
    'create-instance': [{ outcome: 'failed' }],
    'abandon-launch': Array(99).fill(lambdaError('KubeError', 'Unreachable')),
  });
  expect(end).toMatchObject({ type: 'ExecutionFailed', Error: 'Dovetail.Failed', Cause: 'Unreachable' });
});
