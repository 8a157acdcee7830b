import * as z from 'zod/mini';
import {
  COMPARES_ONE_NUMBER,
  conditions,
  integer,
  list,
  matching,
  needsValues,
  optional,
  required,
  requirementFields,
  resourceList,
  withRules,
} from './fields.ts';

const STANDARD_RESOURCES = ['cpu', 'memory', 'ephemeral-storage', 'pods'];

const requirement = withRules(
  z.strictObject(requirementFields),
  needsValues('In'),
  needsValues('NotIn'),
  COMPARES_ONE_NUMBER,
);

const capacity = withRules(resourceList, {
  message: 'takes extended resources only; remove cpu, memory, ephemeral-storage and pods',
  cel: STANDARD_RESOURCES.map((name) => `!('${name}' in self)`).join(' && '),
  isMet: (amounts) => STANDARD_RESOURCES.every((name) => !Object.hasOwn(amounts, name)),
});

export const nodeOverlaySpec = withRules(
  z.strictObject({
    requirements: required(list(requirement, 100), 'The labels of the nodes that it applies to. Empty for all nodes.'),
    weight: optional(integer(1, 10_000), 'Where overlays set the same thing, the heaviest wins.'),
    price: optional(
      matching(/^\d+(\.\d+)?$/, 'is not a price in dollars an hour; try "0.05"'),
      'Dollars an hour, in place of the list price.',
    ),
    priceAdjustment: optional(
      matching(
        /^([+-]\d*\.?\d+|\+\d*\.?\d+%|-(\d\d?(\.\d+)?|100)%)$/,
        'is not a signed amount, or a signed percentage down to -100%; try "-30%" or "+0.02"',
      ),
      'A change to the list price: dollars an hour, or a percentage.',
    ),
    capacity: optional(capacity, 'Extended resources that such a node will offer once it runs.'),
  }),
  {
    message: 'price and priceAdjustment cannot be combined; keep one',
    cel: '!(has(self.price) && has(self.priceAdjustment))',
    isMet: ({ price, priceAdjustment }) => price === undefined || priceAdjustment === undefined,
  },
);

export const nodeOverlayStatus = z.strictObject({
  conditions: optional(conditions, 'Whether the overlay is in force, and why not.'),
});
