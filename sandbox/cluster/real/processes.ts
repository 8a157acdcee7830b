import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';

const QUOTED_LINES = 5;

/**
 * Each line on its input lists the live process ids. The input closes when we end, however we end, even by SIGKILL;
 * it then kills those on the last line and removes the folder.
 */
const GUARD_SCRIPT = 'while read -r line; do ids=$line; done; [ -z "$ids" ] || { kill -9 $ids; sleep 1; }; rm -rf "$1"';

interface Running {
  child: ChildProcess;
  ended: Promise<unknown>;
}

/** A temporary folder and the programs that run in it, none of which outlives this process. */
export class Processes {
  readonly folder = mkdtempSync(join(tmpdir(), 'dovetail-cluster-'));
  private readonly live = new Set<Running>();
  private readonly guard: Running;
  private isStopping = false;

  constructor(private readonly onDeath: (error: Error) => void) {
    const child = spawn('/bin/sh', ['-c', GUARD_SCRIPT, 'guard', this.folder], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    // Losing the guard is no reason to lose the cluster: `stop` does the same work.
    child.stdin?.on('error', () => undefined);
    this.guard = { child, ended: endOf(child) };
    process.once('exit', this.killNow);
  }

  /** Gives the file that holds its output. */
  launch(program: string, flags: readonly string[], env: Record<string, string> = {}): string {
    const name = basename(program);
    const logFile = join(this.folder, `${name}.log`);
    const log = openSync(logFile, 'w');
    // A session of its own keeps the terminal's Ctrl-C away; a bare environment, the user's proxy and ETCD_* settings.
    const child = spawn(program, flags, { cwd: this.folder, env, detached: true, stdio: ['ignore', log, log] });
    closeSync(log);
    const running: Running = {
      child,
      ended: endOf(child).then((cause) => {
        this.live.delete(running);
        this.tellGuard();
        if (!this.isStopping) this.onDeath(new Error(`${name} ended (${cause}). Its last words:\n${tailOf(logFile)}`));
      }),
    };
    this.live.add(running);
    this.tellGuard();
    return logFile;
  }

  /** Last started, first ended. Their state is thrown away, and a polite API server waits a minute for its watches. */
  async stop(): Promise<void> {
    this.isStopping = true;
    for (const { child, ended } of [...this.live].reverse()) {
      child.kill('SIGKILL');
      await ended;
    }
    this.guard.child.stdin?.end();
    await this.guard.ended;
    process.off('exit', this.killNow);
    this.killNow();
  }

  private readonly killNow = (): void => {
    for (const { child } of [...this.live].reverse()) child.kill('SIGKILL');
    this.live.clear();
    this.tellGuard();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  };

  private tellGuard(): void {
    const { stdin } = this.guard.child;
    const ids = [...this.live].flatMap(({ child }) => child.pid ?? []).reverse();
    if (stdin?.writable) stdin.write(`${ids.join(' ')}\n`);
  }
}

function endOf(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    child.once('error', (error) => resolve(error.message));
    child.once('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
  });
}

function tailOf(file: string): string {
  try {
    return readFileSync(file, 'utf8').trim().split('\n').slice(-QUOTED_LINES).join('\n');
  } catch {
    return `(${file} is gone)`;
  }
}
