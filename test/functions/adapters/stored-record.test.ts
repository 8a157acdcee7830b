import { describe, expect, it } from 'vitest';
import { isHandingBack } from '../../../functions/adapters/handover.ts';
import { readLedger, updateLedger } from '../../../functions/adapters/kube/ledger.ts';
import { ENV } from '../../../functions/contracts/settings.ts';
import { readSettings } from '../../../functions/settings.ts';
import { builtInCatalog } from '../../../shared/catalog/built-in.ts';
import { catalogSchema } from '../../../shared/model/catalog.ts';
import { damageOf, orderOf } from '../../../shared/model/claim-records.ts';
import { EMPTY_LEDGER } from '../../../shared/model/ledger.ts';
import { parseRecord } from '../../../shared/model/stored.ts';
import { ourNode } from '../../builders.ts';

/** A cluster of one ConfigMap. */
function clusterWith(data) {
  const stored = { metadata: {}, data };
  return { stored, get: async () => stored, update: async (_, __, change) => Object.assign(stored, change(stored)) };
}
const withLedger = (text) => clusterWith({ 'ledger.json': text });
const ledgerWith = (fields) => JSON.stringify({ ...EMPTY_LEDGER, ...fields });

describe('the ledger', () => {
  it.each([
    [undefined, 'it is not JSON'],
    ['{\n"version":\nx}', 'it is not JSON'],
    ['null', 'ledger: null is not a mapping'],
    ['{"version":1}', 'ledger.epoch: is required'],
    [ledgerWith({ version: 2 }), 'ledger.version: 2 is not one of 1'],
    [ledgerWith({ moves: null }), 'ledger.moves: null is not a list'],
    [ledgerWith({ moves: [{}] }), 'ledger.moves[0].reason: is required'],
    [ledgerWith({ intents: [{ metadata: { name: 'a' } }] }), 'ledger.intents[0].spec: is required'],
    [ledgerWith({ learnedMemory: { large: '8Gi' } }), 'ledger.learnedMemory.large: "8Gi" is not a number'],
  ])('is neither read nor overwritten when damaged: %#', async (text, cause) => {
    const kube = withLedger(text);
    await expect(readLedger(kube)).rejects.toThrow(`ConfigMap dovetail/ledger cannot be read: ${cause}`);
    await expect(updateLedger(kube, () => EMPTY_LEDGER)).rejects.toThrow(/^.*Undo any edit.*$/);
    expect(kube.stored.data).toEqual({ 'ledger.json': text });
  });

  it('keeps whole claims, unknown fields and the order of keys through a rewrite', async () => {
    const text = JSON.stringify({
      later: 1,
      ...EMPTY_LEDGER,
      intents: [ourNode('a')[1]],
      poolBackoffs: { constructor: { later: [null], cause: '', untilMs: 0, failures: 1 } },
    });
    const kube = withLedger(text);
    await updateLedger(kube, (ledger) => ({ ...ledger, epoch: 1 }));
    expect(kube.stored.data['ledger.json']).toBe(text.replace('"epoch":0', '"epoch":1'));
  });

  it('is never stored in a form that cannot be read back', async () => {
    const kube = withLedger(ledgerWith({}));
    const change = (ledger) => ({ ...ledger, refills: { a: Infinity } });
    await expect(updateLedger(kube, change)).rejects.toThrow(/ledger\.refills\.a: null is not a number/);
    expect(await readLedger(kube)).toEqual(EMPTY_LEDGER);
  });
});

it('opens the whole built-in catalog', () => {
  expect(parseRecord(catalogSchema, JSON.stringify(builtInCatalog()))?.region).toBe('us-east-1');
});

it('names the damaged field of the handover and of the policy', async () => {
  await expect(isHandingBack(clusterWith({ version: '1', state: 'adoptd' }))).rejects.toThrow(
    /dovetail\/handover cannot be read: data\.state: "adoptd" is not one of/,
  );
  const environment = Object.fromEntries(['AWS_REGION', ...Object.values(ENV)].map((name) => [name, 'any']));
  expect(() => readSettings({ ...environment, [ENV.policy]: '{"mode":"Observe"}' })).toThrow(
    /DOVETAIL_POLICY cannot be read: policy\.mode: "Observe" is not one of active, observe/,
  );
});

it.each([
  ['dovetail/order', { offerings: [], fallback: [], seats: [{ shape: 'a', pods: [1] }] }],
  ['dovetail/launch', { attempt: 0, network: {} }],
  ['dovetail/fingerprint', { fields: null }],
  ['dovetail/hold', { claim: 'a', until: 'soon' }],
])('finds damage inside %s', (annotation, record) => {
  const [, claim] = ourNode('a');
  claim.metadata.annotations[annotation] = JSON.stringify({ version: 1, ...record });
  expect(damageOf(claim)).toContain(`annotation ${annotation} is not a version 1 record`);
  expect(orderOf(claim).seats).toEqual([]);
});
