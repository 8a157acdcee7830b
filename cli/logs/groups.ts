import { type LambdaClient, paginateListFunctions } from '@aws-sdk/client-lambda';
import { ENV } from '../../functions/contracts/settings.ts';

export interface LogGroup {
  /** Such as "plan". */
  functionName: string;
  name: string;
}

/** Functions are recognised by their environment, because the construct may be in a stack of any name. */
export async function findLogGroups(lambda: LambdaClient, clusterName: string): Promise<LogGroup[]> {
  const groups: LogGroup[] = [];
  for await (const page of paginateListFunctions({ client: lambda }, {})) {
    for (const { Environment, Handler = '', LoggingConfig, FunctionName } of page.Functions ?? []) {
      if (Environment?.Variables?.[ENV.clusterName] !== clusterName) continue;
      const name = LoggingConfig?.LogGroup ?? `/aws/lambda/${FunctionName}`;
      groups.push({ functionName: Handler.replace(/\.handler$/, ''), name });
    }
  }
  return groups;
}
