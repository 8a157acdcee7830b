/** Each function has a folder in functions/, and a bundle whose handler is `NAME.handler`. */
export const FUNCTION_NAMES = [
  'watch',
  'plan',
  'consolidate',
  'interrupt',
  'steps',
  'catalog',
  'audit',
  'install',
] as const;
export type FunctionName = (typeof FUNCTION_NAMES)[number];

/** The Kubernetes group that the access entries of all functions but the installer map to. */
export const RUNTIME_GROUP = 'dovetail:runtime';

export const ENV = {
  clusterName: 'DOVETAIL_CLUSTER_NAME',
  planQueueUrl: 'DOVETAIL_PLAN_QUEUE_URL',
  catalogQueueUrl: 'DOVETAIL_CATALOG_QUEUE_URL',
  catalogBucket: 'DOVETAIL_CATALOG_BUCKET',
  launchMachineArn: 'DOVETAIL_LAUNCH_MACHINE_ARN',
  disruptMachineArn: 'DOVETAIL_DISRUPT_MACHINE_ARN',
  terminateMachineArn: 'DOVETAIL_TERMINATE_MACHINE_ARN',
  /** JSON: the fields of `Policy` that differ from the defaults. */
  policy: 'DOVETAIL_POLICY',
} as const;
