import { MB } from './limits.ts';
import { countLines, itemTypeOf, type Piece } from './piece.ts';
import { isRecord } from './scalars.ts';
import { parseYaml } from './yaml.ts';

/** `---` at the start of a line begins a document even inside a scalar or collection. Directives come before it. */
const DOCUMENT_START = /^(?:%(?:YAML|TAG) .*\n)*---(?=\s|$)/gm;
/** A List that is written by hand may share anchors between its items, and is smaller than this. */
const LARGEST_UNCUT_LIST = MB;

export function yamlPieces(file: string, text: string): Piece[] {
  return cutAt(DOCUMENT_START, { file, firstLine: 1, syntax: 'yaml', text: () => text }).flatMap(
    (piece) => itemsOf(piece) ?? piece,
  );
}

function cutAt(pattern: RegExp, whole: Piece): Piece[] {
  const text = whole.text();
  const starts = [...new Set([0, ...Array.from(text.matchAll(pattern), ({ index }) => index)])];
  let firstLine = whole.firstLine;
  return starts.map((start, index) => {
    const part = text.slice(start, starts[index + 1]);
    const piece = { ...whole, firstLine, text: () => part };
    firstLine += countLines(part);
    return piece;
  });
}

/** The syntax tree of a whole dump would not fit in memory. This relies on kubectl's layout: no indent before "-". */
function itemsOf(piece: Piece): Piece[] | undefined {
  const text = piece.text();
  const opening = text.length > LARGEST_UNCUT_LIST && /^items:\n(?=- )/m.exec(text);
  if (!opening) return undefined;
  const start = opening.index + opening[0].length;
  const length = text.slice(start).search(/^[^\s#-]/m);
  const end = length < 0 ? text.length : start + length;
  const [envelope] = parseYaml({ ...piece, text: () => text.slice(0, start) + text.slice(end) });
  const value: unknown = envelope?.toJS();
  const itemType = isRecord(value) && itemTypeOf(value);
  if (!itemType) return undefined;
  const firstLine = piece.firstLine + countLines(text.slice(0, start));
  return cutAt(/^- /gm, { ...piece, firstLine, itemType, text: () => text.slice(start, end) });
}
