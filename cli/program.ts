import { Command, CommanderError } from 'commander';
import { version } from '../package.json';
import { defineDoctorCommand } from './definitions/doctor.ts';
import { defineInspectCommands } from './definitions/inspect.ts';
import { defineManifestCommands } from './definitions/manifests.ts';
import { defineOperateCommands } from './definitions/operate.ts';
import { defineSwitchCommands } from './definitions/switch.ts';
import { defineTryOutCommands } from './definitions/try-out.ts';
import { examplesText } from './options.ts';

/** A definition imports its command's code only when that command runs, so that the program starts fast. */
const GROUPS: [heading: string, ...define: (typeof defineInspectCommands)[]][] = [
  ['Look at a cluster:', defineInspectCommands],
  ['Work on manifests:', defineManifestCommands],
  ['Deploy, switch over and operate:', defineDoctorCommand, defineSwitchCommands, defineOperateCommands],
  ['Try it on this machine:', defineTryOutCommands],
];

const EXAMPLES = [
  'dovetail simulate',
  'dovetail audit --context production',
  'dovetail check -f pools.yaml -f app/',
  'dovetail plan -f pools.yaml -f app/',
  'dovetail explain pod/shop/web-0',
];

/** Gives the exit code. */
export async function runProgram(args: string[]): Promise<number> {
  let exitCode = 0;
  const finish = (code: number): void => {
    exitCode = code;
  };
  const program = new Command('dovetail')
    .description('Dovetail, a node autoscaler for Amazon EKS.')
    .version(version)
    .addHelpText('after', examplesText(EXAMPLES))
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();
  for (const [heading, ...definitions] of GROUPS) {
    program.commandsGroup(heading);
    for (const define of definitions) define(program, finish);
  }

  try {
    await program.parseAsync(args, { from: 'user' });
    return exitCode;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return error.exitCode === 0 ? 0 : 2;
  }
}
