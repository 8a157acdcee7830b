import { expect, it } from 'vitest';
import { checkPodAnnotations } from '../../../shared/validation/annotations.ts';
import { checkNodePool } from '../../../shared/validation/node-pool.ts';
import { nodePool } from '../../builders.ts';

// One spec for all, so that findings cached for the spec would hide those of the annotations.
const { spec } = nodePool();

it.each([
  ['dovetail/time-zone', 'America/Argentina/Buenos_Aires', /^$/],
  ['dovetail/time-zone', 'UTC', /^$/],
  ['dovetail/time-zone', 'Europe/Berlim', /^error .*IANA/],
  ['dovetail/time-zone', 'BST', /^error/],
  ['dovetail/time-zone', '+01:00', /^error/],
  ['dovetail/time-zone', '', /^error/],
  ['dovetail/min-saving', '$0.02', /^$/],
  ['dovetail/min-saving', '5', /^error .*"5%"/],
  ['dovetail/expiry-obeys-budgets', 'false', /^$/],
  ['dovetail/expiry-obeys-budgets', 'yes', /^error .*"true" or "false"/],
  ['dovetail/soak', '1h30m', /^$/],
  ['dovetail/soak', '30', /^error .*"30m"/],
  ['dovetail/soak', '0s', /^error/],
  ['dovetail/fit-daemonsets', 'on', /^error .*"true" or "false"/],
  ['dovetail/surge', 'true', /^warning .*pod template/],
  ['dovetail/paused', 'until Monday', /^$/],
  ['dovetail/timezone', 'UTC', /^warning .*did you mean "dovetail\/time-zone"/],
  ['dovetail.io/paused', 'true', /^warning .*did you mean "dovetail\/paused"/],
  ['dovetail/colour', 'red', /^warning .*remove it/],
  ['example.com/time-zone', 'none', /^$/],
])('%s: %j', (key, value, expected) => {
  const findings = checkNodePool({ metadata: { name: 'general', annotations: { [key]: value } }, spec });
  expect(findings.map(({ severity, message }) => `${severity} ${message}`).join()).toMatch(expected);
});

it.each([
  ['dovetail/spread', 'False', 'is not "true" or "false"'],
  ['dovetail/spred', 'false', 'did you mean "dovetail/spread"'],
  ['dovetail/max-unavailable', '0', 'above zero'],
  ['dovetail/max-spot-share', '50%', 'put it on a NodePool'],
])('warns of %s: %s on a pod', (key, value, message) => {
  expect(checkPodAnnotations({ [key]: value, 'dovetail/wait-for-completion': 'false' })).toMatchObject([
    { severity: 'warning', message: expect.stringContaining(message) },
  ]);
});
