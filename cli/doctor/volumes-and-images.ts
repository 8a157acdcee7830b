// The KMS keys and SSM parameters that the classes name.
import { GetEbsDefaultKmsKeyIdCommand } from '@aws-sdk/client-ec2';
import { DescribeKeyCommand } from '@aws-sdk/client-kms';
import { GetParameterCommand } from '@aws-sdk/client-ssm';
import { keysOf, parametersOf, usesDefaultKey } from './needs.ts';
import { failure, ifFound, type Outcome, ok } from './result.ts';
import { installationOf, notGranted, type Subject } from './subject.ts';

const AWS_MANAGED_KEY = /alias\/aws\/ebs$/;

export async function checkKeys(subject: Subject): Promise<Outcome[]> {
  const { aws, classes } = subject;
  const keys = keysOf(classes).map((id) => ({ id, title: `the KMS key ${id}` }));
  if (classes.length === 0 || classes.some(usesDefaultKey)) {
    const { KmsKeyId: id } = await aws.ec2.send(new GetEbsDefaultKmsKeyIdCommand({}));
    if (id) keys.push({ id, title: "the account's default EBS key" });
  }
  return Promise.all(keys.map(({ id, title }) => checkKey(subject, id, title)));
}

async function checkKey({ aws, deployed }: Subject, KeyId: string, title: string): Promise<Outcome> {
  const managed = ok(`AWS manages ${title}`);
  if (AWS_MANAGED_KEY.test(KeyId)) return managed;
  const key = (await ifFound(aws.kms.send(new DescribeKeyCommand({ KeyId }))))?.KeyMetadata;
  if (!key?.Arn) return failure(`KMS does not know ${title} in ${aws.region}`, 'Name a key of this Region');
  if (key.KeyState !== 'Enabled')
    return failure(`Instances would die at launch: ${title} is ${key.KeyState}`, 'Enable the key, or name another');
  if (key.KeyManager === 'AWS') return managed;
  if (installationOf(deployed)?.ebsKeyArns.includes(key.Arn)) return ok(`The stack was given ${title}`);
  return notGranted(deployed, title, 'ebsKmsKeyArns', key.Arn);
}

export function checkParameters(subject: Subject): Promise<Outcome[]> {
  return Promise.all(parametersOf(subject.classes).map((name) => checkParameter(subject, name)));
}

async function checkParameter({ aws, deployed }: Subject, Name: string): Promise<Outcome> {
  const parameter = (await ifFound(aws.ssm.send(new GetParameterCommand({ Name }))))?.Parameter;
  const title = `the SSM parameter ${Name}`;
  if (!parameter) return failure(`SSM does not know ${title} in ${aws.region}`, 'Create it, or correct its name');
  if (!parameter.Value?.startsWith('ami-'))
    return failure(`There is no AMI ID in ${title}`, 'Store the ID alone, as a String and not a SecureString');
  const spellings = [Name, parameter.ARN ?? Name];
  const isGiven = installationOf(deployed)?.ssmParameters.some((given) =>
    spellings.some((name) => covers(given, name)),
  );
  return isGiven ? ok(`The stack was given ${title}`) : notGranted(deployed, title, 'ssmParameters', Name);
}

function covers(given: string, name: string): boolean {
  const [pattern = '', path = ''] = [given, name].map((text) => text.replace(/^\//, ''));
  return pattern.endsWith('*') ? path.startsWith(pattern.slice(0, -1)) : path === pattern;
}
