// Reads the records that a function cannot work without, and says what is wrong with a damaged one.
import * as z from 'zod/mini';
import { describeFinding } from '../../shared/validation/finding.ts';
import { checkSchema } from '../../shared/validation/schema.ts';
import { errorMessage } from './retry.ts';

export interface RecordFormat<S extends z.ZodMiniType = z.ZodMiniType> {
  schema: S;
  /** Where the record is stored, such as "ConfigMap dovetail/ledger". */
  place: string;
  /** The first part of a field's path in a message. */
  root: string;
  fix: string;
}

export class DamagedRecordError extends Error {
  override name = 'DamagedRecordError';

  constructor({ place, fix }: RecordFormat, cause: string) {
    super(`${place} cannot be read: ${cause}. ${fix}`);
  }
}

/** Gives the value itself, so that its unknown fields and the order of its keys survive a rewrite. */
export function checkRecord<S extends z.ZodMiniType>(format: RecordFormat<S>, value: unknown): z.infer<S> {
  const [fault] = z.validate(format.schema, value) ? [] : checkSchema(format.schema, value, format.root);
  if (fault) throw new DamagedRecordError(format, describeFinding(fault));
  return value as z.infer<S>;
}

export function decodeRecord<S extends z.ZodMiniType>(format: RecordFormat<S>, json = ''): z.infer<S> {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    // The parser may quote several lines, and a halt must be one line.
    throw new DamagedRecordError(format, `it is not JSON (${errorMessage(error).replace(/\s+/g, ' ')})`);
  }
  return checkRecord(format, value);
}
