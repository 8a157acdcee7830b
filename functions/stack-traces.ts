// Node's --enable-source-maps reads the map at every cold start, which costs a tenth more time and memory.
// This reads it only when an invocation fails.
import { readFileSync } from 'node:fs';
import { SourceMap, type SourceOrigin } from 'node:module';
import type { Handler } from './ports.ts';

/** In a bundle, this is the bundle's own URL. */
const BUNDLE_URL = import.meta.url;
const POSITION = /(file:\S+):(\d+):(\d+)/g;

/** Lambda logs the stack trace of an error that a handler throws. This makes it name our files and lines. */
export function withSourceLines<Event, Result>(handler: Handler<Event, Result>): Handler<Event, Result> {
  return (event, invocation) =>
    handler(event, invocation).catch((error: unknown) => {
      try {
        if (error instanceof Error && error.stack) error.stack = mapStack(error.stack);
      } catch {
        // The handler's own error matters more than its line numbers.
      }
      throw error;
    });
}

/** A library's frames keep their position in the bundle, since the map has no lines for them. */
function mapStack(stack: string): string {
  const map = new SourceMap(JSON.parse(readFileSync(new URL(`${BUNDLE_URL}.map`), 'utf8')));
  return stack.replace(POSITION, (position, url, line, column) => {
    if (url !== BUNDLE_URL) return position;
    const { fileName, lineNumber }: Partial<SourceOrigin> = map.findOrigin(Number(line), Number(column));
    return fileName && !fileName.includes('node_modules/') ? `${fileName}:${lineNumber}` : position;
  });
}
