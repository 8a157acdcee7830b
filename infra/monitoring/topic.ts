import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { ArnFormat, Duration, RemovalPolicy, Stack } from 'aws-cdk-lib/core';
import type { Construct } from 'constructs';

/** A topic that this cluster's alarms can publish to. */
export function createAlarmTopic(scope: Construct, clusterName: string): Topic {
  const stack = Stack.of(scope);
  const principals = [new ServicePrincipal('cloudwatch.amazonaws.com')];
  const ownAccount = { StringEquals: { 'aws:SourceAccount': stack.account } };

  // The AWS-managed SNS key does not let CloudWatch in, and its policy cannot be changed.
  const key = new Key(scope, 'TopicKey', {
    description: `Dovetail for ${clusterName}: encrypts alarm notifications`,
    enableKeyRotation: true,
    // This is the longest period that KMS allows. Each of the first two rotations adds to the key's monthly price.
    rotationPeriod: Duration.days(2560),
    // The key encrypts only messages in transit, so deleting it loses nothing.
    removalPolicy: RemovalPolicy.DESTROY,
  });
  key.addToResourcePolicy(
    new PolicyStatement({
      principals,
      actions: ['kms:Decrypt', 'kms:GenerateDataKey*'],
      // In a key's own policy, "*" means that key.
      resources: ['*'],
      conditions: ownAccount,
    }),
  );

  // The policy that demands TLS replaces the default one, which is what would have let CloudWatch publish.
  const topic = new Topic(scope, 'Topic', { displayName: 'Dovetail', masterKey: key, enforceSSL: true });
  const alarms = stack.formatArn({
    service: 'cloudwatch',
    resource: 'alarm',
    resourceName: `dovetail-${clusterName}-*`,
    arnFormat: ArnFormat.COLON_RESOURCE_NAME,
  });
  topic.addToResourcePolicy(
    new PolicyStatement({
      principals,
      actions: ['sns:Publish'],
      resources: [topic.topicArn],
      conditions: { ...ownAccount, ArnLike: { 'aws:SourceArn': alarms } },
    }),
  );
  return topic;
}
