import { PolicyStatement } from 'aws-cdk-lib/aws-iam';

export function allow(
  actions: string[],
  resources: readonly string[],
  conditions?: Record<string, unknown>,
): PolicyStatement {
  return new PolicyStatement({ actions, resources: [...resources], conditions });
}
