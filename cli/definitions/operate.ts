// The commands that inspect a deployed Dovetail. It runs no pods, so kubectl cannot show its state or logs.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { isDuration, MINUTE_MS, parseDurationMs } from '../../shared/model/duration.ts';
import { defineCommand, type Finish, outputOption, withAwsOptions, withClusterOptions } from '../options.ts';

const EXAMPLES = {
  status: ['dovetail status', 'dovetail status --context production -o json'],
  logs: ['dovetail logs -f', 'dovetail logs --since 6h --claim general-x7k2p'],
};

export function defineOperateCommands(program: Command, finish: Finish): void {
  withClusterOptions(
    defineCommand(program, 'status', 'show whether Dovetail is running, and what it is doing', EXAMPLES.status),
  )
    .addOption(outputOption())
    .action(async (options) => finish(await (await import('../commands/status.ts')).runStatus(options)));

  const logs = defineCommand(program, 'logs', "print the functions' logs, merged in time order", EXAMPLES.logs)
    .option('-f, --follow', 'keep printing new lines, until Ctrl-C')
    .addOption(
      new Option('--since <duration>', 'how far back to start').argParser(parseSince).default(10 * MINUTE_MS, '10m'),
    )
    .option('--claim <name>', 'only the lines that name this NodeClaim', parseClaim);
  withAwsOptions(logs).action(async (options) => finish(await (await import('../commands/logs.ts')).runLogs(options)));
}

function parseSince(text: string): number {
  if (!isDuration(text)) throw new InvalidArgumentError('Give a duration such as 30s, 15m or 48h.');
  return parseDurationMs(text);
}

function parseClaim(text: string): string {
  if (!/^[a-z0-9][a-z0-9.-]*$/.test(text))
    throw new InvalidArgumentError('Give a name as `kubectl get nodeclaims` shows it.');
  return text;
}
