import { failuresIn } from '../../functions/adapters/concurrency.ts';
import { KubeError } from '../../functions/adapters/kube/client.ts';
import { errorCode, errorMessage } from '../../functions/adapters/retry.ts';
import { DamagedRecordError } from '../../functions/adapters/stored-record.ts';
import { connectCluster, loadKubeconfig, SYSTEM_PORTS } from '../aws/kubeconfig.ts';
import { type AwsOptions, type AwsSession, openAws } from '../aws/session.ts';
import { plainText } from '../terminal.ts';
import { type CommandPorts, ResumableError } from './ports.ts';

export interface SwitchOptions extends AwsOptions {
  apply?: boolean;
  /** In milliseconds. */
  timeout: number;
  output: string;
}

/** Runs a command as the user, and gives its exit code. Progress goes to standard error, a line at a time. */
export async function asUser(
  options: SwitchOptions,
  work: (ports: CommandPorts, aws: AwsSession) => Promise<number>,
): Promise<number> {
  const config = loadKubeconfig(options);
  const aws = await openAws(options);
  const say = (line: string): void => void process.stderr.write(`${plainText(line)}\n`);
  const clusterName = aws.clusterName();
  const kube = await connectCluster(config);
  const interruption = new AbortController();
  const interrupt = (): void => {
    say('Stopping at the next safe point; Ctrl-C again stops at once');
    interruption.abort();
  };
  if (options.apply) process.once('SIGINT', interrupt);
  try {
    return await work(
      { ...SYSTEM_PORTS, kube, clusterName, timeoutMs: options.timeout, say, signal: interruption.signal },
      aws,
    );
  } catch (thrown) {
    const [error] = failuresIn(thrown);
    const isOurs = [ResumableError, KubeError, DamagedRecordError].some((type) => error instanceof type);
    if (!isOurs && !isFromOutside(error)) throw thrown;
    const code = isOurs ? '' : `${errorCode(error)}: `;
    say(`Stopped: ${code}${errorMessage(thrown) || errorMessage(error)}`);
    if (error instanceof KubeError && error.status === 404)
      say('Deploy the Dovetail stack first: it installs the CRDs.');
    else if (options.apply) say('Run the same command again to resume.');
    return 1;
  } finally {
    process.off('SIGINT', interrupt);
  }
}

/** AWS refused, or the network failed. */
function isFromOutside(error: unknown): boolean {
  return error instanceof Error && ('$metadata' in error || 'code' in error);
}
