import { EC2Client } from '@aws-sdk/client-ec2';
import { handBack } from '../adopt/hand-back.ts';
import { renderHandover } from '../adopt/render.ts';
import { asUser, type SwitchOptions } from '../adopt/session.ts';
import { takeOver } from '../adopt/take-over.ts';
import { printResult } from '../terminal.ts';

export function runAdopt(options: SwitchOptions & { handBack?: boolean }): Promise<number> {
  return asUser(options, async (operator, aws) => {
    const adopter = { ...operator, ec2: aws.client(EC2Client) };
    const report = await (options.handBack ? handBack : takeOver)(adopter, options);
    printResult(report, options, renderHandover);
    return report.outcome === 'refused' ? 1 : 0;
  });
}
