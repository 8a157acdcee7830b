// The import directions, the layers and the purity of shared/ are lint rules. This shows that each of them can fail.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ROOT } from '../../scripts/paths.ts';

const TARGETS = ['shared', 'functions/contracts', 'functions/adapters', 'infra', 'sandbox', 'cli', 'scripts', 'test'];
const MAY_IMPORT: Record<string, string[]> = {
  shared: TARGETS.slice(0, 1),
  functions: TARGETS.slice(0, 3),
  infra: ['shared', 'functions/contracts', 'infra'],
  sandbox: TARGETS.slice(0, 5),
  cli: TARGETS.slice(0, 6),
  test: TARGETS,
};
/** Every folder of these two must be a layer. */
const FOLDERS = { shared: 'shared/model', sandbox: 'sandbox/client' };
const FORMS: Record<string, (path: string) => string> = {
  value: (path) => `import { thing } from '${path}';\nexport const copy = thing;`,
  'type-only': (path) => `import type { Thing } from '${path}';\nexport type Copy = Thing;`,
  'inline type': (path) => `export type Copy = import('${path}').Thing;`,
  're-export': (path) => `export type { Thing } from '${path}';`,
  dynamic: (path) => `export const loaded = await import('${path}');`,
  'side effect': (path) => `import '${path}';`,
};
const IMPURE = [
  "import { readFileSync } from 'node:fs';\nexport const read = readFileSync;",
  "import { readFile } from 'fs/promises';\nexport const read = readFile;",
  "import type { Readable } from 'node:stream';\nexport type Copy = Readable;",
  "import type { Instance } from '@aws-sdk/client-ec2';\nexport type Copy = Instance;",
  "import { KubeConfig } from '@kubernetes/client-node';\nexport const config = KubeConfig;",
  'export const now = Date.now();',
  'export const now = new Date();',
  'export const now = performance.now();',
  'export const dice = Math.random;',
  'export const id = crypto.randomUUID();',
  'export const home = process.env.HOME;',
  'export const timer = setTimeout;',
  'export const get = globalThis.fetch;',
];
const PURE = ['export const epoch = new Date(0);', "export const ms = Math.abs(Date.parse('2026-01-01'));"];

const files = new Map<string, string>();
function addFile(folder: string, source: string) {
  const path = `${folder}/deep/case-${files.size}.ts`;
  files.set(path, source);
  return path;
}

const directions = Object.entries(MAY_IMPORT).flatMap(([from, allowed]) =>
  TARGETS.map((to) => ({
    from,
    to,
    isAllowed: allowed.includes(to),
    paths: Object.entries(FORMS).map(([form, write]) => ({
      form,
      path: addFile(FOLDERS[from] ?? from, write(`${FOLDERS[from] ? '../' : ''}../../${to}/thing.ts`)),
    })),
  })),
);
const LAYERS = {
  shared:
    'audit handover preview lifecycle disruption provisioning messages guards simulation packing scheduling snapshot validation launch catalog model',
  sandbox: 'scenarios world promises node-groups stack nodes aws cluster scheduler client',
};
/** Each layer with its neighbours, and with the top and the bottom one. */
const layerings = Object.entries(LAYERS).flatMap(([root, list]) =>
  list.split(' ').flatMap((from, at, all) =>
    [...new Set([0, at - 1, at, at + 1, all.length - 1])]
      .filter((other) => all[other])
      .map((other) => ({
        from: `${root}/${from}`,
        to: `${root}/${all[other]}`,
        isAllowed: other >= at,
        paths: Object.entries(FORMS).map(([form, write]) => ({
          form,
          path: addFile(`${root}/${from}`, write(`../../${all[other]}/thing.ts`)),
        })),
      })),
  ),
);
const ENTRIES = [
  ['shared/disruption', '../../packing/pack.ts'],
  ['cli', '../../shared/packing/pack.ts'],
  ['shared/guards', '../../../shared/lifecycle/thing.ts'],
  ['shared/disruption', '../../provisioning/buffers/pack.ts'],
  ['shared/disruption', '../../guards/surge/progress.ts'],
  ['shared/provisioning', '../../catalog/reservations/counts.ts'],
  ['shared/new-layer', '../../model/thing.ts'],
].map(([from, source]) => ({ from, source, path: addFile(from, FORMS.value(source)) }));
const impure = IMPURE.map((source) => ({
  source,
  path: addFile(FOLDERS.shared, source),
  elsewhere: addFile('cli', source),
}));
const pure = PURE.map((source) => ({ source, path: addFile(FOLDERS.shared, source) }));

const project = realpathSync(mkdtempSync(join(tmpdir(), 'dovetail-lint-')));
const refused = new Set<string>();
let exitCode: number | null;

beforeAll(() => {
  const plugins = readdirSync(join(ROOT, 'scripts')).filter((name) => name.endsWith('.grit'));
  for (const file of ['biome.json', 'package.json', '.gitignore', ...plugins.map((name) => `scripts/${name}`)]) {
    cpSync(join(ROOT, file), join(project, file));
  }
  for (const target of TARGETS) files.set(`${target}/thing.ts`, 'export const thing = 1;\nexport type Thing = 1;');
  for (const [path, source] of files) {
    mkdirSync(dirname(join(project, path)), { recursive: true });
    writeFileSync(join(project, path), `${source}\n`);
  }
  const biome = join(ROOT, 'node_modules/@biomejs/biome/bin/biome');
  const run = spawnSync(process.execPath, [biome, 'lint', '--reporter=github', '--max-diagnostics=none', '.'], {
    cwd: project,
    encoding: 'utf8',
  });
  exitCode = run.status;
  const finding = /^::error title=(?:plugin|lint\/\w+\/(?:noRestricted\w+|noNodejsModules)),file=([^,]+),/gm;
  for (const [, path] of run.stdout.matchAll(finding)) refused.add(relative(project, path!));
});
afterAll(() => rmSync(project, { recursive: true, force: true }));

it('fails the linter', () => {
  expect(exitCode).toBe(1);
});

describe('import directions', () => {
  it.each([...directions, ...layerings].filter(({ isAllowed }) => !isAllowed))(
    'refuses $from importing $to, in any form',
    ({ paths }) => {
      expect(paths.filter(({ path }) => !refused.has(path)).map(({ form }) => form)).toEqual([]);
    },
  );

  it.each([...directions, ...layerings].filter(({ isAllowed }) => isAllowed))('lets $from import $to', ({ paths }) => {
    const usual = paths.filter(({ form }) => form !== 'inline type');
    expect(usual.filter(({ path }) => refused.has(path))).toEqual([]);
  });
});

it.each(ENTRIES)('refuses $from importing $source', ({ path }) => {
  expect(refused.has(path)).toBe(true);
});

describe('purity', () => {
  it.each(impure)('refuses, in shared/ alone: $source', ({ path, elsewhere }) => {
    expect([refused.has(path), refused.has(elsewhere)]).toEqual([true, false]);
  });

  it.each(pure)('allows: $source', ({ path }) => {
    expect(refused.has(path)).toBe(false);
  });
});
