import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, it } from 'vitest';

const ROOT = join(import.meta.dirname, '..');
const pagesIn = (folder, recursive) =>
  readdirSync(folder, { recursive })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));
const DOCS = pagesIn(join(ROOT, 'docs'), true);

const proseOf = (page) => readFileSync(page, 'utf8').replace(/```.*?```/gs, '');

/** GitHub lowers a heading, drops its punctuation and joins its words with hyphens. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    from: relative(ROOT, page),
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

it('links only to files and headings that exist', () => {
  const links = [...pagesIn(ROOT, false), ...DOCS].flatMap(linksOf);
  expect(links.length).toBeGreaterThan(100);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

it('lists every page in the README', () => {
  const listed = linksOf(join(ROOT, 'README.md')).map(({ target }) => target);
  expect(DOCS.filter((page) => !listed.includes(page))).toEqual([]);
});
