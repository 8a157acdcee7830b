// A stored record is checked against its schema and then used as it is, not as zod would copy it.
// Its unknown fields and the order of its keys thus survive a rewrite.
import * as z from 'zod/mini';

export const strings = z.array(z.string());
export const numbersByName = z.record(z.string(), z.number());
export const stringsByName = z.record(z.string(), z.string());

/** Gives undefined for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Gives undefined for a record that is absent, damaged or from a later release. */
export function parseRecord<S extends z.ZodMiniType>(schema: S, text: string | undefined): z.infer<S> | undefined {
  const record = text && parseJson(text);
  return record && z.validate(schema, record) ? (record as z.infer<S>) : undefined;
}
