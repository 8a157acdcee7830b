import { groupBy } from '../../shared/model/collections.ts';
import { checkManifests } from '../check/check-manifests.ts';
import { convertEntries, resultsOf } from '../convert/convert.ts';
import type { Draft } from '../convert/draft.ts';
import { printObject } from '../convert/print.ts';
import { type Entry, locate, readEntries } from '../manifests/entries.ts';
import { displayName } from '../manifests/files.ts';
import { type Piece, placeOf } from '../manifests/piece.ts';
import { refuse, titleOf } from '../manifests/read.ts';
import { counted, plainText } from '../terminal.ts';

export interface Conversion {
  yaml: string;
  converted: number;
  /** What changed in meaning or was not carried over, by its place in the input. */
  notes: string[];
  /** The errors and placeholders that `check` finds in the result. */
  left: string[];
}

export async function runConvert(options: { filename: string[] }): Promise<number> {
  const { yaml, converted, notes, left } = await convertFiles(options.filename);
  process.stdout.write(yaml);
  const outcome = left.length > 0 ? `; ${counted(left.length, 'field')} left to fill in or correct:` : '.';
  const lines = [...notes, `Converted ${counted(converted, 'object')}${outcome}`, ...left.map((line) => `  ${line}`)];
  process.stderr.write(`${lines.map(plainText).join('\n')}\n`);
  return left.length > 0 ? 1 : 0;
}

export async function convertFiles(paths: string[]): Promise<Conversion> {
  const { pieces, entries, faults } = await readEntries(paths);
  refuse(faults, (fault) => fault.message);
  refuse(entries.length === 0 ? paths : [], (path) => `${displayName(path)}: holds no objects`);
  const drafts = convertEntries(entries);
  const entriesByPiece = groupBy(entries, ({ piece }) => piece);
  const documents = pieces.flatMap((piece) => printPiece(piece, entriesByPiece.get(piece) ?? [], drafts));
  const results = entries.flatMap((entry) => resultsOf(entry, drafts).map(({ object }) => object));
  return {
    yaml: documents.map((text, index) => (index === 0 ? text : separatorBefore(text) + text)).join(''),
    converted: new Set(drafts.map(({ source }) => source)).size,
    notes: drafts.flatMap(({ source, notes }) =>
      notes.map(
        ({ field, message }) => `${placeOf(locate(source, field))}: ${titleOf(source.object)}: ${field}: ${message}`,
      ),
    ),
    left: checkManifests(results.map(withGeneratedName))
      .filter(({ severity, rule }) => severity === 'error' || rule === 'placeholder')
      .map(({ object, field, message }) => `${object}: ${field}: ${message}`),
  };
}

/** A YAML document with nothing to convert passes through as it was written. */
function printPiece(piece: Piece, entries: Entry[], drafts: Draft[]): string[] {
  const isUntouched = !drafts.some(({ source }) => source.piece === piece);
  if (isUntouched && piece.syntax === 'yaml' && !piece.itemType) {
    const text = piece.text();
    return text.trim() === '' ? [] : [text.endsWith('\n') ? text : `${text}\n`];
  }
  return entries.flatMap((entry) =>
    resultsOf(entry, drafts).map(({ object, movedFields }) => printObject(object, entry, movedFields)),
  );
}

function separatorBefore(text: string): string {
  if (text.startsWith('%')) return '...\n';
  return /^---(\s|$)/.test(text) ? '' : '---\n';
}

/** The API server would make a name from `generateName`, so the check must not report a missing one. */
function withGeneratedName(object: Entry['object']): Entry['object'] {
  const { name, generateName } = object.metadata ?? {};
  return !name && generateName ? { ...object, metadata: { ...object.metadata, name: generateName } } : object;
}
