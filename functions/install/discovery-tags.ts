import { CreateTagsCommand, DeleteTagsCommand, DescribeTagsCommand, type Tag } from '@aws-sdk/client-ec2';
import { TAG } from '../../shared/model/names.ts';
import { describeAll } from '../adapters/ec2/paging.ts';
import { callAws } from '../adapters/retry.ts';
import type { Ports } from '../ports.ts';

/** Those of `ids` that lack the discovery tag. Throws if one has it with another value. */
export async function findUntagged(ports: Ports<'ec2'>, ids: string[]): Promise<string[]> {
  const { clusterName } = ports.settings;
  const values = await readTag(ports, ids, TAG.discovery);
  const taken = [...values].filter(([, value]) => value !== clusterName);
  if (taken.length > 0) {
    const listed = taken.map(([id, value]) => `${id} (${JSON.stringify(value)})`).join(', ');
    throw new Error(
      `The tag ${TAG.discovery} already has a value other than "${clusterName}" on ${listed}. ` +
        'Leave these out of the stack, and select them in the EC2NodeClass by ID or by the value that they have',
    );
  }
  return ids.filter((id) => !values.has(id));
}

export async function addTags(ports: Ports<'ec2'>, ids: string[], stackId: string): Promise<void> {
  if (ids.length === 0) return;
  await callAws(ports, () =>
    ports.aws.ec2.send(new CreateTagsCommand({ Resources: ids, Tags: ourTags(ports, stackId) })),
  );
}

export async function removeOurTags(ports: Ports<'ec2'>, ids: string[], stackId: string): Promise<void> {
  const markers = await readTag(ports, ids, TAG.taggedBy);
  const ours = ids.filter((id) => markers.get(id) === stackId);
  if (ours.length === 0) return;
  // Given a value, EC2 deletes a tag only while it has that value, so one that was edited since stays.
  await callAws(ports, () =>
    ports.aws.ec2.send(new DeleteTagsCommand({ Resources: ours, Tags: ourTags(ports, stackId) })),
  );
}

function ourTags(ports: Ports<'ec2'>, stackId: string): Tag[] {
  return [
    { Key: TAG.discovery, Value: ports.settings.clusterName },
    { Key: TAG.taggedBy, Value: stackId },
  ];
}

async function readTag(ports: Ports<'ec2'>, ids: string[], key: string): Promise<Map<string, string>> {
  if (ids.length === 0) return new Map();
  const Filters = [
    { Name: 'resource-id', Values: ids },
    { Name: 'key', Values: [key] },
  ];
  const tags = await describeAll(ports, DescribeTagsCommand, { Filters }, 'Tags');
  return new Map(tags.map(({ ResourceId = '', Value = '' }) => [ResourceId, Value]));
}
