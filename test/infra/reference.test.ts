import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { ANNOTATION } from '../../shared/model/names.ts';

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

it('documents every prop and annotation', () => {
  const props = [...read('infra/props.ts').matchAll(/^ {2}readonly (\w+)/gm)].map(([, name]) => name);
  const reference = read('docs/reference/configuration.md');
  expect(props).toContain('clusterName');
  expect([...props, ...Object.values(ANNOTATION)].filter((name) => !reference.includes(`\`${name}\``))).toEqual([]);
});
