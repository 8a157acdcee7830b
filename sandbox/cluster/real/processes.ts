import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';

const QUOTED_LINES = 5;

/**
 * The script reads lines that list the live process IDs. Its input closes when this process ends, even by SIGKILL. It
 * then kills the processes on the last line and removes the folder.
 */
const CLEANUP_SCRIPT =
  'while read -r line; do ids=$line; done; [ -z "$ids" ] || { kill -9 $ids; sleep 1; }; rm -rf "$1"';

interface Running {
  child: ChildProcess;
  ended: Promise<unknown>;
}

/** A temporary folder and the programs that run in it, none of which outlives this process. */
export class Processes {
  readonly folder = mkdtempSync(join(tmpdir(), 'dovetail-cluster-'));
  private readonly live = new Set<Running>();
  private readonly cleaner: Running;
  private isStopping = false;

  constructor(private readonly onDeath: (error: Error) => void) {
    const child = spawn('/bin/sh', ['-c', CLEANUP_SCRIPT, 'cleaner', this.folder], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    // The cluster can run without the script, because `stop` does the same work.
    child.stdin?.on('error', () => undefined);
    this.cleaner = { child, ended: endOf(child) };
    process.once('exit', this.killNow);
  }

  /** Gives the file that holds its output. */
  launch(program: string, flags: readonly string[], env: Record<string, string> = {}): string {
    const name = basename(program);
    const logFile = join(this.folder, `${name}.log`);
    const log = openSync(logFile, 'w');
    // Detaching keeps the terminal's Ctrl-C from the child.
    // A bare environment hides the user's proxy and ETCD_* settings from it.
    const child = spawn(program, flags, { cwd: this.folder, env, detached: true, stdio: ['ignore', log, log] });
    closeSync(log);
    const running: Running = {
      child,
      ended: endOf(child).then((cause) => {
        this.live.delete(running);
        this.sendProcessIds();
        if (!this.isStopping)
          this.onDeath(new Error(`${name} ended (${cause}). Its log ends with:\n${tailOf(logFile)}`));
      }),
    };
    this.live.add(running);
    this.sendProcessIds();
    return logFile;
  }

  /**
   * Kills in reverse order. The state is thrown away, and on SIGTERM the API server would wait a minute for watches.
   */
  async stop(): Promise<void> {
    this.isStopping = true;
    for (const { child, ended } of [...this.live].reverse()) {
      child.kill('SIGKILL');
      await ended;
    }
    this.cleaner.child.stdin?.end();
    await this.cleaner.ended;
    process.off('exit', this.killNow);
    this.killNow();
  }

  private readonly killNow = (): void => {
    for (const { child } of [...this.live].reverse()) child.kill('SIGKILL');
    this.live.clear();
    this.sendProcessIds();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  };

  private sendProcessIds(): void {
    const { stdin } = this.cleaner.child;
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
