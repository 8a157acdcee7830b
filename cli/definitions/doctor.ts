import type { Command } from 'commander';
import { defineCommand, type Finish, filenameOption, outputOption, withAwsOptions } from '../options.ts';

const EXAMPLES = ['dovetail doctor -f karpenter/', 'dovetail doctor --context production -o json'];

export function defineDoctorCommand(program: Command, finish: Finish): void {
  const description = 'check the account, the cluster and your manifests before a deploy, and change nothing';
  withAwsOptions(defineCommand(program, 'doctor', description, EXAMPLES))
    .addOption(filenameOption("YAML or JSON manifests to check in place of the cluster's own"))
    .addOption(outputOption())
    .action(async (options) => finish(await (await import('../commands/doctor.ts')).runDoctor(options)));
}
