// The flags that several commands share, so that each behaves alike everywhere, and as it does in kubectl.
import { type Command, InvalidArgumentError, Option } from 'commander';

/** Takes a command's exit code. */
export type Finish = (exitCode: number) => void;

export function defineCommand(program: Command, name: string, description: string, examples: string[]): Command {
  return program.command(name).description(description).addHelpText('after', examplesText(examples));
}

export function examplesText(examples: string[]): string {
  return `\nExamples:\n${examples.map((line) => `  ${line}`).join('\n')}`;
}

/** With `isSingle`, each -f takes one path, so that the command's own argument may follow it. */
export function filenameOption(what = 'YAML or JSON manifests', { isSingle = false } = {}): Option {
  return new Option(
    `-f, --filename <path${isSingle ? '' : '...'}>`,
    `${what}: a file, a folder, or - for standard input; repeatable`,
  ).argParser((path: string, earlier: string[] = []) => [...earlier, path]);
}

export function outputOption(...moreFormats: string[]): Option {
  return new Option('-o, --output <format>', 'how to print the result')
    .choices(['table', 'json', ...moreFormats])
    .default('table');
}

export function withClusterOptions(command: Command): Command {
  return command
    .option('--kubeconfig <file>', 'the kubeconfig to use in place of $KUBECONFIG or ~/.kube/config')
    .option('--context <name>', 'the context to use in place of the current one');
}

export function profileOption(): Option {
  return new Option('--profile <name>', 'the AWS profile (default: from the context, then as for the AWS CLI)');
}

/** Adds the flags of `AwsOptions`, which include the cluster's. */
export function withAwsOptions(command: Command): Command {
  return withClusterOptions(command)
    .option('--cluster-name <name>', "the EKS cluster's name (default: from the context)")
    .option('--region <region>', 'its AWS Region (default: from the context, then as for the AWS CLI)')
    .addOption(profileOption());
}

/** The option's value is in milliseconds since the epoch. */
export function nowOption(): Option {
  return new Option('--now <time>', 'take it to be this RFC 3339 time').argParser(parseTime);
}

function parseTime(text: string): number {
  const day = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i.exec(text)?.[1];
  const ms = Date.parse(text.toUpperCase());
  // Date.parse takes 30 February for a day in March.
  if (!day || Number.isNaN(ms) || !new Date(day).toJSON()?.startsWith(day))
    throw new InvalidArgumentError('Give a time with its zone, such as 2026-01-31T09:00:00Z.');
  return ms;
}
