import { CreateTagsCommand, DeleteTagsCommand, DescribeTagsCommand, type Tag } from '@aws-sdk/client-ec2';
import { pickEntries } from '../../shared/model/collections.ts';
import { type Fields, filterValues, matcher, pageOf, type Tags } from './query.ts';
import { awsError, notSimulated, type Route, route } from './service.ts';

const MOST_TAGS = 50;

export interface Tagged {
  id: string;
  tags: Tags;
}

/** One kind of resource that can carry tags. */
export interface TaggedKind {
  prefix: string;
  resourceType: string;
  notFound: string;
  all(): readonly Tagged[];
  find(id: string): Tagged | undefined;
}

/** Checks tags as EC2 does, and adds them to `existing`. */
export function withTags(existing: Tags, tags: readonly Tag[] = []): Tags {
  const added = new Map<string, string>();
  for (const { Key = '', Value = '' } of tags) {
    if (Key === '' || Key.length > 128 || Value.length > 256)
      throw awsError(
        'InvalidParameterValue',
        `Tag '${Key}' needs a key of 1 to 128 characters and a value of at most 256`,
      );
    if (/^aws:/i.test(Key))
      throw awsError('InvalidParameterValue', "Tag keys starting with 'aws:' are reserved for internal use");
    if (added.has(Key)) throw awsError('InvalidParameterValue', `Duplicate tag key '${Key}' specified.`);
    added.set(Key, Value);
  }
  const all = { ...existing, ...Object.fromEntries(added) };
  if (Object.keys(all).filter((key) => !key.startsWith('aws:')).length > MOST_TAGS)
    throw awsError('TagLimitExceeded', `A resource can have at most ${MOST_TAGS} tags`);
  return all;
}

export function tagsFor(resourceType: string, specifications: { ResourceType?: string; Tags?: Tag[] }[] = []): Tag[] {
  return specifications.flatMap((one) => (one.ResourceType === resourceType ? (one.Tags ?? []) : []));
}

export function tagRoutes(kinds: readonly TaggedKind[]): Route[] {
  const kindOf = (id: string): TaggedKind | undefined => kinds.find(({ prefix }) => id.startsWith(`${prefix}-`));
  const resource = (id: string): Tagged => {
    const kind = kindOf(id);
    if (!kind) throw notSimulated(`tags on ${id}`);
    const found = kind.find(id);
    if (!found) throw awsError(kind.notFound, `The ${kind.resourceType} ID '${id}' does not exist`);
    return found;
  };
  return [
    route(CreateTagsCommand, ({ Resources = [], Tags }) => {
      const changes = Resources.map(resource).map((tagged) => ({ tagged, tags: withTags(tagged.tags, Tags) }));
      for (const { tagged, tags } of changes) tagged.tags = tags;
    }),
    route(DeleteTagsCommand, ({ Resources = [], Tags }) => {
      const goes = (key: string, value: string): boolean =>
        Tags?.some((tag) => tag.Key === key && (tag.Value ?? value) === value) ?? !key.startsWith('aws:');
      for (const tagged of Resources.map(resource))
        tagged.tags = pickEntries(tagged.tags, (value, key) => !goes(key, value));
    }),
    route(DescribeTagsCommand, (input) => {
      for (const id of filterValues(input.Filters, 'resource-id')) kindOf(id)?.find(id);
      const rows = kinds.flatMap(({ resourceType: ResourceType, all }) =>
        all().flatMap(({ id: ResourceId, tags }) =>
          Object.entries(tags).map(([Key, Value]) => ({ ResourceId, ResourceType, Key, Value })),
        ),
      );
      const fields: Fields<(typeof rows)[number]> = { 'resource-id': (row) => row.ResourceId, key: (row) => row.Key };
      const matches = matcher(input.Filters, fields, (row) => ({ [row.Key]: row.Value }));
      const { items, NextToken } = pageOf(rows, matches, input);
      return { Tags: items, NextToken };
    }),
  ];
}
