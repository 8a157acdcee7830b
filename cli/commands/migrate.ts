import { AutoScalingClient } from '@aws-sdk/client-auto-scaling';
import { EKSClient } from '@aws-sdk/client-eks';
import { asUser, type SwitchOptions } from '../adopt/session.ts';
import { InputError } from '../errors.ts';
import { migrate } from '../migrate/migrate.ts';
import { renderMigration, renderPools } from '../migrate/render.ts';
import { printResult } from '../terminal.ts';

export async function runMigrate(name: string, options: SwitchOptions): Promise<number> {
  if (options.apply && options.output === 'yaml')
    throw new InputError('-o yaml prints the proposed NodePool, and does not go with --apply; apply the pool first');
  return asUser(options, async (operator, aws) => {
    // One attempt: removing an instance from a group must never be repeated blindly.
    const autoScaling = aws.client(AutoScalingClient, { maxAttempts: 1 });
    const report = await migrate({ ...operator, autoScaling, eks: aws.client(EKSClient) }, name, options);
    const render = options.output === 'yaml' ? renderPools : renderMigration;
    printResult(report, options, render);
    return report.outcome === 'refused' ? 1 : 0;
  });
}
