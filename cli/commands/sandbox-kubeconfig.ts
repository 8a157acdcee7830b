// The sandbox's kubeconfig exists only while the sandbox is ready, and never takes the place of another.
import { accessSync, constants, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { errorMessage } from '../../functions/adapters/retry.ts';
import { InputError } from '../errors.ts';

const MARK = '# Written by dovetail sandbox, which removes it when it stops.\n';

/** Fails early on an unusable path. An earlier sandbox's file is removed, because the file signals readiness. */
export function prepareKubeconfig(file: string): void {
  try {
    mkdirSync(dirname(file), { recursive: true });
    accessSync(dirname(file), constants.W_OK);
  } catch (error) {
    throw unusable(file, errorMessage(error));
  }
  refuseForeign(file);
  rmSync(file, { force: true });
}

export function writeKubeconfig(file: string, kubeconfig: string): void {
  refuseForeign(file);
  const draft = `${file}.${process.pid}.tmp`;
  writeFileSync(draft, MARK + kubeconfig, { mode: 0o600, flag: 'wx' });
  renameSync(draft, file);
}

/** Leaves a file that someone has changed since. */
export function removeKubeconfig(file: string, kubeconfig: string): void {
  if (contentsOf(file) === MARK + kubeconfig) rmSync(file);
}

/** An empty file, as mktemp makes, holds nothing to lose. */
function refuseForeign(file: string): void {
  const contents = contentsOf(file);
  if (contents && !contents.startsWith(MARK)) throw unusable(file, 'it exists, and the sandbox did not write it');
}

function contentsOf(file: string): string {
  try {
    if (!statSync(file).isFile()) throw new Error('it is not a file');
    return readFileSync(file, 'utf8');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return '';
    throw unusable(file, errorMessage(error));
  }
}

function unusable(file: string, cause: string): InputError {
  return new InputError(`Cannot write the kubeconfig to ${file}: ${cause}; give --kubeconfig another path`);
}
