// The commands that read a cluster, or files, and change nothing.
import type { Command } from 'commander';
import {
  defineCommand,
  type Finish,
  filenameOption,
  nowOption,
  outputOption,
  profileOption,
  withClusterOptions,
} from '../options.ts';

const EXAMPLES = {
  plan: [
    'dovetail plan -f pools.yaml -f app/',
    'helm template shop ./chart | dovetail plan -f pools.yaml -f - -o json',
    'dovetail plan --context production',
    'dovetail plan -f pools.yaml --live',
  ],
  audit: [
    'dovetail audit',
    'dovetail audit --context production -o html > audit.html',
    'kubectl get nodes,pods,daemonsets,pdb,pvc,pv -A -o json | dovetail audit -f -',
  ],
  explain: ['dovetail explain pod/shop/web-0', 'dovetail explain node/ip-10-0-1-5.ec2.internal -f snapshot.json'],
  snapshot: ['dovetail snapshot > snapshot.json', 'dovetail plan -f snapshot.json'],
};

export function defineInspectCommands(program: Command, finish: Finish): void {
  const command = (name: keyof typeof EXAMPLES, description: string): Command =>
    withClusterOptions(
      defineCommand(program, name, description, EXAMPLES[name])
        .addOption(filenameOption('YAML or JSON manifests, or a snapshot', { isSingle: name === 'explain' }))
        .addOption(nowOption()),
    );

  command('plan', 'show what would be launched and removed, and change nothing')
    .option('--live', 'lay the files over the running cluster, as if they had been applied')
    .addOption(outputOption())
    .action(async (options) => finish(await (await import('../commands/plan.ts')).runPlan(options)));

  command('audit', 'show what the fleet costs, what it could cost, and what blocks the rest')
    .addOption(profileOption())
    .option('--offline', 'use the built-in prices, and do not call AWS even with credentials')
    .addOption(outputOption('prometheus', 'html'))
    .action(async (options) => finish(await (await import('../commands/audit.ts')).runAudit(options)));

  command('explain', 'say why a pod is pending, or why a node is still here')
    .argument('<object>', 'pod/NAMESPACE/NAME, node/NAME or capacitybuffer/NAMESPACE/NAME')
    .addOption(outputOption())
    .action(async (object, options) =>
      finish(await (await import('../commands/explain.ts')).runExplain(object, options)),
    );

  command('snapshot', 'print what the planner reads, without env values, commands or user data').action(
    async (options) => finish(await (await import('../commands/snapshot.ts')).runSnapshot(options)),
  );
}
