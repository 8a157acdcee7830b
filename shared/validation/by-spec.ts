import { remember } from '../model/cache.ts';
import type { Finding } from './finding.ts';

/** A plan checks each spec several times. Specs are never changed in place, so once is enough. */
export function oncePerSpec<Spec>(check: (spec: Spec) => Finding[]): (spec: Spec) => readonly Finding[] {
  const known = new WeakMap<object, Finding[]>();
  return (spec) => (typeof spec === 'object' && spec !== null ? remember(known, spec, () => check(spec)) : check(spec));
}

/** Gives the part of a spec at `field` unless it is malformed, so that one fault does not hide those elsewhere. */
export function soundParts(malformed: readonly Finding[]): <T>(field: string, value: T) => T | undefined {
  return (field, value) => (malformed.some((finding) => isWithin(finding.field, field)) ? undefined : value);
}

export function isWithin(field: string, outer: string): boolean {
  return field === outer || field.startsWith(`${outer}.`) || field.startsWith(`${outer}[`);
}
