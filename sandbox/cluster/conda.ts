import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { hashOf } from '../../shared/model/hash.ts';

const QUOTED_CHARACTERS = 1500;

/** Something that the user must install or point to is not there. */
export class MissingProgramError extends Error {
  override name = 'MissingProgramError';
}

export interface FetchOptions {
  onProgress?(message: string): void;
  signal?: AbortSignal;
}

/** Gives the bin folder of a conda-forge environment in the user's cache, creating it on first use. */
export async function fetchCondaEnvironment(
  name: string,
  packages: readonly string[],
  { onProgress, signal }: FetchOptions = {},
): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'dovetail');
  const link = join(cache, `${name}-${hashOf([packages, process.platform, process.arch]).slice(0, 8)}`);
  if (existsSync(link)) return join(link, 'bin');

  onProgress?.(`Fetching ${packages.join(', ')} from conda-forge into ${cache}`);
  await mkdir(cache, { recursive: true });
  // An environment cannot be moved, so a link marks it complete. A half-made one is never found.
  const folder = await mkdtemp(`${link}-`);
  try {
    await runMicromamba(join(folder, 'env'), join(cache, 'micromamba'), packages, signal);
    if (!existsSync(link)) await rm(link, { force: true });
    await symlink(join(folder, 'env'), link);
  } catch (error) {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    // Another process may have finished first.
    if (!existsSync(link)) throw error;
  }
  return join(link, 'bin');
}

async function runMicromamba(
  prefix: string,
  root: string,
  packages: readonly string[],
  signal: AbortSignal | undefined,
): Promise<void> {
  signal?.throwIfAborted();
  const flags = ['--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  const child = spawn('micromamba', ['create', ...flags, ...packages], {
    env: { MAMBA_ROOT_PREFIX: root, ...process.env },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  let stderr = '';
  child.stderr.on('data', (chunk) => {
    stderr = `${stderr}${chunk}`.slice(-QUOTED_CHARACTERS);
  });
  const kill = (): boolean => child.kill('SIGKILL');
  signal?.addEventListener('abort', kill);
  process.once('exit', kill);
  try {
    const [code] = await once(child, 'close');
    signal?.throwIfAborted();
    if (code !== 0) throw new Error(`micromamba could not install ${packages.join(', ')}:\n${stderr.trim()}`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException | undefined)?.code !== 'ENOENT') throw error;
    throw new MissingProgramError(
      `micromamba is needed to fetch ${packages.join(', ')}, and is not on the PATH; install it`,
    );
  } finally {
    signal?.removeEventListener('abort', kill);
    process.off('exit', kill);
  }
}
