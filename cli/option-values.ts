import { InvalidArgumentError } from 'commander';
import { isDuration, parseDurationMs } from '../shared/model/duration.ts';

export function parseTime(text: string): number {
  const day = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i.exec(text)?.[1];
  const ms = Date.parse(text.toUpperCase());
  // Date.parse takes 30 February for a day in March.
  if (!day || Number.isNaN(ms) || !new Date(day).toJSON()?.startsWith(day))
    throw new InvalidArgumentError('Give a time with its zone, such as 2026-01-31T09:00:00Z.');
  return ms;
}

export function parseTimeout(text: string): number {
  const ms = isDuration(text) ? parseDurationMs(text) : 0;
  if (!(ms > 0 && Number.isFinite(ms))) throw new InvalidArgumentError('Give a duration, such as 30m.');
  return ms;
}

export function parseSince(text: string): number {
  if (!isDuration(text)) throw new InvalidArgumentError('Give a duration such as 30s, 15m or 48h.');
  return parseDurationMs(text);
}

export function parseClaim(text: string): string {
  if (/^[a-z0-9][a-z0-9.-]*$/.test(text)) return text;
  throw new InvalidArgumentError('Give a name as `kubectl get nodeclaims` shows it.');
}

export function parseSeed(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number, such as 7.');
  return Number(text);
}
