// What the stack asks of the installer, as the custom resource's properties.

export interface NodeAccess {
  RoleArn: string;
  Type: 'EC2_LINUX' | 'EC2_WINDOWS';
}

export interface InstallRequest {
  SubnetIds: string[];
  SecurityGroupIds: string[];
  /** The names of the roles that may be passed to EC2. */
  NodeRoles: string[];
  /** Entries to create for roles that have none. */
  NodeAccess: NodeAccess[];
  EbsKeyArns: string[];
  SsmParameters: string[];
  FunctionSubnetIds: string[];
}

/** A property may be absent, since an Update and its rollback bring those of an earlier release. */
export function readRequest(properties: Record<string, unknown> = {}): InstallRequest {
  // CloudFormation gives an empty list parameter as [""].
  const list = <T>(key: keyof InstallRequest): T[] => [...new Set([properties[key]].flat().filter(Boolean))] as T[];
  return {
    SubnetIds: list('SubnetIds'),
    SecurityGroupIds: list('SecurityGroupIds'),
    NodeRoles: list('NodeRoles'),
    NodeAccess: list('NodeAccess'),
    EbsKeyArns: list('EbsKeyArns'),
    SsmParameters: list('SsmParameters'),
    FunctionSubnetIds: list('FunctionSubnetIds'),
  };
}

/** The operations that Spot's service-linked role must be granted on a volume's key. */
export const SPOT_KEY_OPERATIONS = [
  'CreateGrant',
  'Decrypt',
  'DescribeKey',
  'Encrypt',
  'GenerateDataKey',
  'GenerateDataKeyWithoutPlaintext',
  'ReEncryptFrom',
  'ReEncryptTo',
] as const;

export const SPOT_SERVICE = 'spot.amazonaws.com';
export const SPOT_ROLE_NAME = 'AWSServiceRoleForEC2Spot';
export const SPOT_ROLE_PATH = `aws-service-role/${SPOT_SERVICE}/${SPOT_ROLE_NAME}`;
