import { parseJson } from '../../shared/model/stored.ts';
import { plainText } from '../terminal.ts';

export interface LogEvent {
  /** Unique across all groups. */
  id: string;
  atMs: number;
  functionName: string;
  text: string;
}

/** What Powertools adds to every line. */
const BOILERPLATE = new Set(['level', 'message', 'timestamp', 'service', 'sampling_rate', 'xray_trace_id']);
const BOOKKEEPING = /^(START|END|REPORT|INIT_START|INIT_REPORT) /;
const FAILURE = /\bStatus: (timeout|error)|Task timed out|\tERROR\t/;
const NAME_WIDTH = 'consolidate'.length;

/** Metrics, and Lambda's bookkeeping unless it tells of a failure. */
export function isNoise(text: string): boolean {
  return BOOKKEEPING.test(text) ? !FAILURE.test(text) : text.startsWith('{"_aws":');
}

/** Whether the text has this whole name, not just a longer one that contains it. */
export function mentions(text: string, name: string): boolean {
  return text.split(/\\[nt]|[^\w.-]/).some((word) => word.replace(/\.+$/, '') === name);
}

/** Always one line: a message may quote a pod's or a pool's own text. */
export function formatEvent({ atMs, functionName, text }: LogEvent): string {
  const { level, body } = partsOf(text.trimEnd());
  return plainText(`${new Date(atMs).toISOString()} ${functionName.padEnd(NAME_WIDTH)} ${level.padEnd(5)} ${body}`);
}

function partsOf(text: string): { level: string; body: string } {
  const record = (parseJson(text) ?? {}) as Record<string, unknown>;
  const { level, message } = record;
  if (typeof level !== 'string' || typeof message !== 'string')
    return { level: FAILURE.test(text) ? 'ERROR' : '-', body: text.replaceAll('\t', ' ') };
  const fields = Object.entries(record)
    .filter(([key]) => !BOILERPLATE.has(key))
    .map(([key, value]) => `${key}=${isWord(value) ? value : JSON.stringify(value)}`);
  return { level, body: [message, ...fields].join('  ') };
}

function isWord(value: unknown): boolean {
  return typeof value === 'string' && /^[\w./:-]+$/.test(value);
}
