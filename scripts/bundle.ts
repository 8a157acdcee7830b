// esbuild's part of the build. Everything that ships is bundled, so the package has no dependencies.
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { type BuildOptions, build, type Plugin } from 'esbuild';
import { FUNCTION_NAMES, type FunctionName } from '../functions/contracts/settings.ts';
import { licenceNotices } from './notices.ts';
import { DIST, ROOT } from './paths.ts';

const NOTICES = 'THIRD-PARTY-NOTICES.txt';

const MINIFIED_ESM: BuildOptions = {
  format: 'esm',
  minify: true,
  // Stack traces take the names of functions from the code, and only files and lines from the source map.
  keepNames: true,
  // The SDK's ES modules can be shaken down to the commands in use; its CommonJS build cannot.
  mainFields: ['module', 'main'],
  // CommonJS dependencies call `require` for Node's own modules.
  banner: {
    js: "import { createRequire as bundleCreateRequire } from 'node:module'; const require = bundleCreateRequire(import.meta.url);",
  },
};

const ONE_ENTRY_MAP = btoa(JSON.stringify({ version: 3, sources: [''], mappings: 'AAAA' }));

/** The lines of libraries would be three quarters of a source map, so each of their files gets a single entry. */
const UNMAPPED_LIBRARIES: Plugin = {
  name: 'unmapped-libraries',
  setup: ({ onLoad }) =>
    onLoad({ filter: /node_modules.*\.[cm]?js$/ }, ({ path }) => ({
      contents: `${readFileSync(path, 'utf8')}\n//# sourceMappingURL=data:application/json;base64,${ONE_ENTRY_MAP}`,
    })),
};

/** esbuild is told that the output lies at the root, so that a source map names files as the repository does. */
async function bundle(options: BuildOptions, folder: string, noticesFile: string): Promise<void> {
  const { metafile, outputFiles } = await build({
    absWorkingDir: ROOT,
    outdir: ROOT,
    bundle: true,
    platform: 'node',
    legalComments: 'none',
    logLevel: 'warning',
    ...MINIFIED_ESM,
    ...options,
    metafile: true,
    write: false,
  });
  mkdirSync(folder, { recursive: true });
  for (const { path, contents } of outputFiles) writeFileSync(join(folder, basename(path)), contents);
  writeFileSync(join(folder, noticesFile), licenceNotices(metafile));
}

export function bundleFunction(name: FunctionName, folder: string): Promise<void> {
  const options: BuildOptions = {
    entryPoints: { [name]: `functions/${name}/index.ts` },
    outExtension: { '.js': '.mjs' },
    target: 'node24',
    sourcemap: 'external',
    sourcesContent: false,
    plugins: [UNMAPPED_LIBRARIES],
  };
  return bundle(options, folder, NOTICES);
}

export async function bundleFunctions(): Promise<void> {
  await Promise.all(FUNCTION_NAMES.map((name) => bundleFunction(name, join(DIST, 'functions', name))));
}

export async function bundleCli(): Promise<void> {
  const chunks = existsSync(DIST) ? readdirSync(DIST).filter((file) => /^cli-.*\.js$/.test(file)) : [];
  for (const chunk of chunks) rmSync(join(DIST, chunk));
  await bundle(
    {
      entryPoints: { cli: 'cli/main.ts' },
      target: 'node20.19',
      splitting: true,
      // Chunks lie beside the entry, so that each finds template.json in its own folder.
      chunkNames: 'cli-[name]-[hash]',
    },
    DIST,
    `cli.${NOTICES}`,
  );
  chmodSync(join(DIST, 'cli.js'), 0o755);
}

/** The construct is CommonJS, like aws-cdk-lib. ES modules can import it too, and both kinds of app share one class. */
export async function bundleConstruct(): Promise<void> {
  await build({
    absWorkingDir: ROOT,
    entryPoints: ['infra/index.ts'],
    outfile: join(DIST, 'index.cjs'),
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'cjs',
    target: 'node20.19',
    define: { 'import.meta.url': 'moduleUrl' },
    banner: { js: "'use strict';\nconst moduleUrl = require('node:url').pathToFileURL(__filename).href;" },
    logLevel: 'warning',
  });
}
