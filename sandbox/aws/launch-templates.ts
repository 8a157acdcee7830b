import {
  CreateLaunchTemplateCommand,
  type CreateLaunchTemplateRequest,
  DeleteLaunchTemplateCommand,
  DescribeLaunchTemplatesCommand,
  type LaunchTemplateSpecification,
  type RequestLaunchTemplateData,
} from '@aws-sdk/client-ec2';
import type { Context } from './context.ts';
import { matcher, pageOf, type Tags, tagList } from './query.ts';
import { awsError, type Route, route } from './service.ts';
import { tagsFor, withTags } from './tags.ts';

const MOST_TEMPLATES = 5000;
const MOST_USER_DATA_BYTES = 16_384;

export interface LaunchTemplate {
  id: string;
  name: string;
  data: RequestLaunchTemplateData;
  tags: Tags;
  createdAtMs: number;
}

/** As in EC2, little is checked until an instance is launched from one. */
export class LaunchTemplates {
  private readonly byName = new Map<string, LaunchTemplate>();

  constructor(private readonly context: Context) {}

  all(): LaunchTemplate[] {
    return [...this.byName.values()];
  }

  get({ LaunchTemplateId: id, LaunchTemplateName: name }: LaunchTemplateSpecification): LaunchTemplate {
    if ((id === undefined) === (name === undefined))
      throw awsError('InvalidParameterCombination', 'Specify either a launch template ID or a name, but not both');
    const found = name === undefined ? this.all().find((template) => template.id === id) : this.byName.get(name);
    if (found) return found;
    const code = id ? 'InvalidLaunchTemplateId.NotFound' : 'InvalidLaunchTemplateName.NotFoundException';
    throw awsError(code, `The specified launch template, ${id ?? name}, does not exist.`);
  }

  routes(): Route[] {
    return [
      route(CreateLaunchTemplateCommand, (input) => ({ LaunchTemplate: describeTemplate(this.create(input)) })),
      route(DeleteLaunchTemplateCommand, (input) => {
        const template = this.get(input);
        this.byName.delete(template.name);
        return { LaunchTemplate: describeTemplate(template) };
      }),
      route(DescribeLaunchTemplatesCommand, (input) => {
        const named = [
          ...(input.LaunchTemplateIds ?? []).map((LaunchTemplateId) => this.get({ LaunchTemplateId })),
          ...(input.LaunchTemplateNames ?? []).map((LaunchTemplateName) => this.get({ LaunchTemplateName })),
        ];
        const fields = { 'launch-template-name': ({ name }: LaunchTemplate): string => name };
        const matches = matcher(input.Filters, fields, ({ tags }) => tags);
        const { items, NextToken } = pageOf(named.length > 0 ? named : this.all(), matches, input, [1, 200]);
        return { LaunchTemplates: items.map(describeTemplate), NextToken };
      }),
    ];
  }

  private create(input: CreateLaunchTemplateRequest): LaunchTemplate {
    const { LaunchTemplateName: name = '', LaunchTemplateData: data } = input;
    if (!/^[\w().\-/]{3,128}$/.test(name))
      throw awsError('InvalidLaunchTemplateName.MalformedException', `The launch template name ${name} is not valid`);
    if (!data) throw awsError('MissingParameter', 'The request must contain the parameter LaunchTemplateData');
    checkUserData(data.UserData ?? '');
    for (const { Tags } of data.TagSpecifications ?? []) withTags({}, Tags);
    if (this.byName.has(name))
      throw awsError('InvalidLaunchTemplateName.AlreadyExistsException', 'Launch template name already in use.');
    if (this.byName.size >= MOST_TEMPLATES)
      throw awsError('LaunchTemplateLimitExceeded', `A Region can have at most ${MOST_TEMPLATES} launch templates`);
    const tags = withTags({}, tagsFor('launch-template', input.TagSpecifications));
    const template = { id: this.context.newId('lt'), name, data, tags, createdAtMs: this.context.now() };
    this.byName.set(name, template);
    return template;
  }
}

function checkUserData(encoded: string): void {
  if (!/^[A-Za-z0-9+/]*={0,2}$/.test(encoded))
    throw awsError('InvalidUserData.Malformed', 'Invalid BASE64 encoding of user data.');
  if (Buffer.byteLength(encoded, 'base64') > MOST_USER_DATA_BYTES)
    throw awsError('InvalidUserData.Malformed', `User data is limited to ${MOST_USER_DATA_BYTES} bytes`);
}

function describeTemplate({ id, name, tags, createdAtMs }: LaunchTemplate): object {
  return {
    LaunchTemplateId: id,
    LaunchTemplateName: name,
    CreateTime: new Date(createdAtMs),
    DefaultVersionNumber: 1,
    LatestVersionNumber: 1,
    Tags: tagList(tags),
  };
}
