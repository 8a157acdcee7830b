import { plainText, section } from '../terminal.ts';

/** The output of `dovetail explain`. */
export interface Explanation {
  /** As "pod/NAMESPACE/NAME", "node/NAME" or "capacitybuffer/NAMESPACE/NAME". */
  object: string;
  /** The answer, in a sentence. */
  summary: string;
  reasons: string[];
  facts: string[];
  warnings: string[];
}

export type Answer = Pick<Explanation, 'summary' | 'reasons' | 'facts'>;

export function renderExplanation({ object, summary, reasons, facts, warnings }: Explanation): string {
  const sections = [...section('Why', reasons), ...section('Facts', facts), ...section('Warnings', warnings)];
  return [plainText(`${object} ${summary}.`), ...sections].join('\n\n');
}
