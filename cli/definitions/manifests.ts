// The commands that read only files.
import type { Command } from 'commander';
import { defineCommand, type Finish, filenameOption, outputOption } from '../options.ts';

export function defineManifestCommands(program: Command, finish: Finish): void {
  defineCommand(program, 'check', 'report errors and risky settings by file, line and field; exit 1 on errors', [
    'dovetail check -f pools.yaml -f app/',
    'helm template shop ./chart | dovetail check -f pools.yaml -f - -o json',
  ])
    .addOption(filenameOption().makeOptionMandatory())
    .addOption(outputOption())
    .action(async (options) => finish(await (await import('../commands/check.ts')).runCheck(options)));

  defineCommand(program, 'convert', 'print Provisioners, AWSNodeTemplates and v1beta1 objects as v1', [
    'dovetail convert -f provisioners.yaml -f templates.yaml > pools.yaml',
    'kubectl get provisioners,awsnodetemplates -o yaml | dovetail convert -f -',
  ])
    .addOption(filenameOption().makeOptionMandatory())
    .action(async (options) => finish(await (await import('../commands/convert.ts')).runConvert(options)));
}
