import { describe, expect, it } from 'vitest';
import { readHeartbeat } from '../../functions/adapters/kube/heartbeat.ts';
import { CONFIG_MAPS } from '../../functions/adapters/kube/kinds.ts';
import { deployment } from '../builders.ts';
import { bought, fleet, haltsOf, inWorld, ledgerOf, nodeOf } from './world.ts';

const storeLedger = (world, ledger) =>
  world.patch(CONFIG_MAPS, 'dovetail/ledger', { data: { 'ledger.json': JSON.stringify(ledger) } });

/** Takes the errors that the functions reported, so that the simulation does not fail for them. */
function expectErrors(world, pattern) {
  const messages = world.journal.errors.splice(0).map(({ message }) => message);
  expect(new Set(messages.map((message) => pattern.test(message) || message))).toEqual(new Set([true]));
}

describe('a damaged ledger', () => {
  it(
    'halts the planner, which changes nothing until it is mended',
    inWorld(async (world) => {
      const [first] = await fleet(world, 1, { pool: { disruption: { consolidateAfter: '0s' } } });
      const sound = { ...ledgerOf(world), fromALaterRelease: true };
      await storeLedger(world, { ...sound, moves: null });
      await world.scale('web', 0);
      await world.apply(
        deployment('large', 1, { cpu: '1500m', memory: '1Gi' }),
        deployment('other', 1, { cpu: '1500m' }),
      );
      await world.wait('2m');
      await world.scale('large', 0);
      await world.scale('other', 0);
      await world.wait('2m');

      const halt = /^ConfigMap dovetail\/ledger cannot be read: ledger\.moves: null is not a list\. Undo any edit/;
      expect(haltsOf(world)).toMatch(halt);
      expect((await readHeartbeat(world.kube)).halts).toMatch(halt);
      expect(world.journal.metrics.get('Halts').last).toBe(1);
      expect([bought(world), world.instances()]).toEqual([[first], [first]]);
      expect(ledgerOf(world)).toEqual({ ...sound, moves: null });

      await storeLedger(world, sound);
      await world.scale('web', 2);
      await world.until(() => world.readyPods('web').length === 2);
      await world.wait('2m');
      expect((await readHeartbeat(world.kube)).halts).toBe('');
      expect(ledgerOf(world).epoch).toBeGreaterThan(sound.epoch);
      expect(ledgerOf(world).fromALaterRelease).toBe(true);
      expect(world.journal.metrics.get('Halts').last).toBe(0);
      expectErrors(world, /dovetail\/ledger cannot be read/);
    }),
  );

  it(
    'does not delay the eviction of a pod from a Spot node that is being reclaimed, where it has room',
    inWorld(async (world) => {
      await fleet(world, 2, { pool: { disruption: { consolidateAfter: 'Never' } } });
      await world.scale('web', 1);
      await world.until(() => world.pods('web').length === 1);
      const [{ spec }] = world.pods('web');
      const victim = world.instances().find((each) => nodeOf(world, each).metadata.name === spec.nodeName);
      await storeLedger(world, { version: 1 });
      world.account.interrupt(victim.id);
      await world.until(() => world.readyPods('web').some((pod) => pod.spec.nodeName !== spec.nodeName), '40s');
      await world.until(() => victim.state === 'terminated');
      expect(ledgerOf(world)).toEqual({ version: 1 });
      expectErrors(world, /dovetail\/ledger cannot be read/);
    }),
  );
});

it(
  'answers a damaged plan message with a sweep, and refuses a damaged step event by its field',
  inWorld(async (world) => {
    await fleet(world);
    const sweeps = () => world.journal.metrics.get('Heartbeat')?.count ?? 0;
    for (const body of ['{', '{"version":1,"reason":"","proposals":[{"claims":null}]}']) {
      const before = sweeps();
      expect(await world.parts.stack.functionAt('plan').invoke({ Records: [{ body }] })).toEqual({
        batchItemFailures: [],
      });
      expect(sweeps()).toBeGreaterThan(before);
    }
    const event = { step: 'drain-node', execution: 'by-hand', input: { version: 1 }, previous: {} };
    await expect(world.parts.stack.functionAt('steps').invoke(event)).rejects.toThrow(
      /event\.input\.subject: is required/,
    );
    expectErrors(world, /The step's event cannot be read/);
  }),
);
