import { canonicalJson } from '../../shared/model/hash.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import { keyOf } from '../../shared/model/pods.ts';
import { describeFinding } from '../../shared/validation/finding.ts';
import { InputError } from '../errors.ts';
import { plainText } from '../terminal.ts';
import { type Entry, locate, type Reading, readEntries } from './entries.ts';
import { displayName } from './files.ts';
import { knownKindOf } from './known-kinds.ts';
import { ManifestError, placeOf } from './piece.ts';
import { faultsOf } from './validate.ts';

const MOST_FAULTS_SHOWN = 20;

/** The objects in files, folders or standard input ("-"). Of two with one name the later wins, as with kubectl. */
export async function readManifests(
  paths: string[],
  warn: (message: string) => void = (message) => console.error(`Warning: ${plainText(message)}`),
): Promise<KubeObject[]> {
  const { entries, faults } = await readObjects(paths);
  refuse(faults, (fault) => fault.message);
  refuse(
    entries.flatMap((entry) => faultsOf(entry.object).map((finding) => ({ entry, finding }))),
    ({ entry, finding }) =>
      `${placeOf(locate(entry, finding.field))}: ${titleOf(entry.object)}: ${describeFinding(finding)}`,
  );
  // An object that still has no name is another tool's configuration, such as a Kustomization.
  return withoutDuplicates(
    entries.filter(({ object }) => object.metadata?.name),
    warn,
  );
}

/** Names objects from `generateName`. Empty input is a fault, because the command before a pipe has likely failed. */
export async function readObjects(paths: string[]): Promise<Reading> {
  const reading = await readEntries(paths);
  const { pieces, entries, faults } = reading;
  const isBlank = (): boolean => pieces.every((piece) => !/^[^#\n]*\w/m.test(piece.text()));
  if (entries.length + faults.length === 0 && isBlank())
    faults.push(new ManifestError(paths.map(displayName).join(', '), undefined, 'holds no objects'));
  let generated = 0;
  for (const { object } of entries)
    if (object.metadata?.generateName) object.metadata.name ||= `${object.metadata.generateName}${generated++}`;
  return reading;
}

export function refuse<T>(faults: T[], describe: (fault: T) => string): void {
  if (faults.length === 0) return;
  const lines = faults.slice(0, MOST_FAULTS_SHOWN).map((fault) => plainText(describe(fault)));
  if (faults.length > lines.length) lines.push(`and ${faults.length - lines.length} more`);
  throw new InputError(lines.join('\n'));
}

function withoutDuplicates(entries: Entry[], warn: (message: string) => void): KubeObject[] {
  const byIdentity = new Map<string, Entry>();
  for (const entry of entries) {
    const { object } = entry;
    const identity = identityOf(object);
    const earlier = byIdentity.get(identity);
    if (earlier && canonicalJson(earlier.object) !== canonicalJson(object))
      warn(`${titleOf(object)} at ${placeOf(locate(entry))} replaces the one at ${placeOf(locate(earlier))}`);
    byIdentity.set(identity, entry);
  }
  return [...byIdentity.values()].map(({ object }) => object);
}

export function identityOf(object: KubeObject): string {
  const name = knownKindOf(object)?.isNamespaced === false ? object.metadata.name : keyOf(object);
  return `${object.apiVersion} ${object.kind} ${name}`;
}

export function titleOf({ kind, metadata }: KubeObject): string {
  const name = [metadata?.namespace, metadata?.name].filter((part) => typeof part === 'string' && part).join('/');
  return name ? `${kind} "${name}"` : `${kind}`;
}
