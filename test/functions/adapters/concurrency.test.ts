import { expect, it } from 'vitest';
import { failuresIn, forEachLimited } from '../../../functions/adapters/concurrency.ts';
import { Superseded } from '../../../functions/plan/commit.ts';

const failureOf = (errors) => forEachLimited(errors, 2, (error) => Promise.reject(error)).catch((error) => error);

it('keeps errors that have no message, and names what a failed connection holds', async () => {
  const refused = new Error('connect ECONNREFUSED');
  const superseded = new Superseded();
  const thrown = await failureOf([Object.assign(new AggregateError([refused], 'unset'), { message: '' }), superseded]);
  expect(failuresIn(thrown)).toEqual([refused, superseded]);
  expect(thrown.message).toContain('ECONNREFUSED');
});

it('throws an error that many items share as it is', async () => {
  const outage = new Error('the API server is down');
  expect(await failureOf([outage, outage, outage])).toBe(outage);
});
