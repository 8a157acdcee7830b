import { type Document, visit } from 'yaml';
import type { InputFile } from './files.ts';
import { jsonPieces } from './json-pieces.ts';
import { MB, MOST_YAML_OBJECT_BYTES } from './limits.ts';
import { ManifestError, type Path, type Piece } from './piece.ts';
import { UnquotedScalar } from './scalars.ts';
import { lineOfPath, parseYaml, syntaxTrees } from './yaml.ts';
import { yamlPieces } from './yaml-pieces.ts';

/** YAML may open with a bracket too, so a small file that is not strict JSON goes to the YAML parser. */
const LARGEST_LOOSE_JSON = MB;

export function piecesOf({ name, syntax, bytes }: InputFile): Piece[] {
  try {
    if (syntax === 'json') return jsonPieces(name, bytes);
  } catch (error) {
    if (bytes.length > LARGEST_LOOSE_JSON || !(error instanceof ManifestError)) throw error;
  }
  return yamlPieces(name, bytes.toString().replace(/\r\n?/g, '\n'));
}

/** The value of each document in a piece. Scalars are not yet normalized. */
export function valuesOf(piece: Piece, aliased: { values: number }): unknown[] {
  if (piece.syntax === 'json') return [JSON.parse(piece.text())];
  return parseYaml(piece, aliased).map((document) => {
    keepSpellings(document);
    try {
      // parseYaml has measured the aliases.
      return document.toJS({ maxAliasCount: -1 });
    } catch (error) {
      throw new ManifestError(piece.file, piece.firstLine, `not valid YAML: ${(error as Error).message}`);
    }
  });
}

function keepSpellings(document: Document): void {
  visit(document, {
    Scalar(position, scalar) {
      const { value, source } = scalar;
      if (position === 'key' || scalar.type !== 'PLAIN' || scalar.tag || source === undefined) return;
      // kubectl reads YAML 1.1, in which these words are booleans.
      if (/^(yes|no|on|off)$/i.test(source)) scalar.value = new UnquotedScalar(/^(yes|on)$/i.test(source), source);
      else if ((typeof value === 'number' || typeof value === 'boolean') && String(value) !== source)
        scalar.value = new UnquotedScalar(value, source);
    },
  });
}

/** Few objects ever need a line, so trees are built again rather than kept. Findings come piece by piece. */
let latest: { piece: Piece; trees: Document.Parsed[] } | undefined;

export function treeOf(piece: Piece, document: number): Document.Parsed | undefined {
  if (latest?.piece !== piece)
    latest = { piece, trees: piece.text().length > MOST_YAML_OBJECT_BYTES ? [] : syntaxTrees(piece) };
  return latest.trees[document];
}

/** `path` starts with the index of a document in the piece. */
export function lineIn(piece: Piece, [document, ...path]: Path): number {
  return lineOfPath(piece, treeOf(piece, Number(document)), path);
}
