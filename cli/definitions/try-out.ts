// The commands that run the autoscaler on this machine.
import { type Command, InvalidArgumentError } from 'commander';
import { defineCommand, type Finish, filenameOption, outputOption } from '../options.ts';

export function defineTryOutCommands(program: Command, finish: Finish): void {
  defineCommand(program, 'simulate', 'run the autoscaler against a simulated cluster and AWS account', [
    'dovetail simulate',
    'dovetail simulate -f pools.yaml -f app/ --seed 7 -o json',
  ])
    .argument('[name]', 'a built-in scenario')
    .addOption(filenameOption())
    .option('--seed <n>', 'the same seed gives the same run', parseSeed, 1)
    .addOption(outputOption())
    .action(async (name, options) =>
      finish(await (await import('../commands/simulate.ts')).runSimulate(name, options)),
    );

  defineCommand(program, 'sandbox', 'autoscale a real control plane on this machine, until Ctrl-C', [
    'dovetail sandbox --kubeconfig sandbox.yaml',
    'kubectl --kubeconfig sandbox.yaml apply -f pools.yaml -f app/',
  ])
    .requiredOption('--kubeconfig <file>', 'where to write the kubeconfig for kubectl')
    .action(async (options) => finish(await (await import('../commands/sandbox.ts')).runSandbox(options)));
}

function parseSeed(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number, such as 7.');
  return Number(text);
}
