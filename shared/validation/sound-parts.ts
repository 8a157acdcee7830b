import type { Finding } from './finding.ts';

/** Gives the part of a spec at `field` unless it is malformed, so that one fault does not hide those elsewhere. */
export function soundParts(malformed: readonly Finding[]): <T>(field: string, value: T) => T | undefined {
  return (field, value) => (malformed.some((finding) => isWithin(finding.field, field)) ? undefined : value);
}

export function isWithin(field: string, outer: string): boolean {
  return field === outer || field.startsWith(`${outer}.`) || field.startsWith(`${outer}[`);
}
