// The commands that move a cluster to Dovetail. Without --apply they change nothing.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { isDuration, parseDurationMs } from '../../shared/model/duration.ts';
import { defineCommand, type Finish, outputOption, withAwsOptions } from '../options.ts';

const EXAMPLES = {
  adopt: ['dovetail adopt', 'dovetail adopt --apply', 'dovetail adopt --hand-back --apply'],
  migrate: [
    'dovetail migrate workers',
    'dovetail migrate workers -o yaml | kubectl apply -f -',
    'dovetail migrate workers --apply',
  ],
};

export function defineSwitchCommands(program: Command, finish: Finish): void {
  const command = (name: keyof typeof EXAMPLES, description: string, ...formats: string[]): Command =>
    withAwsOptions(defineCommand(program, name, description, EXAMPLES[name]))
      .option('--apply', 'do it; without this, only show what would be done')
      .addOption(
        new Option('--timeout <duration>', 'how long any one wait may last')
          .argParser(parseTimeout)
          .default(parseTimeout('20m'), '20m'),
      )
      .addOption(outputOption(...formats));

  command('adopt', "take over Karpenter's claims, nodes and CRDs in place, or hand them back")
    .option('--hand-back', 'give the cluster back to Karpenter')
    .action(async (options) => finish(await (await import('../commands/adopt.ts')).runAdopt(options)));

  command('migrate', "move a node group's pods to Dovetail's nodes, wave by wave", 'yaml')
    .argument('<nodegroup>', 'an EKS managed node group, or an Auto Scaling group')
    .action(async (name, options) => finish(await (await import('../commands/migrate.ts')).runMigrate(name, options)));
}

function parseTimeout(text: string): number {
  const ms = isDuration(text) ? parseDurationMs(text) : 0;
  if (!(ms > 0 && Number.isFinite(ms))) throw new InvalidArgumentError('Give a duration, such as 30m.');
  return ms;
}
