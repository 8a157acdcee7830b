import { DescribePlacementGroupsCommand, type RequestLaunchTemplateData } from '@aws-sdk/client-ec2';
import type { Context } from './context.ts';
import { strategiesOf } from './instance-types.ts';
import { type Instances, isAlive } from './instances.ts';
import {
  type CapacityPool,
  type Failure,
  type FakePlacementGroup,
  failure,
  type Launch,
  type Strategy,
} from './launch.ts';
import { awsError, notSimulated, type Route, route } from './service.ts';

const MOST_SPREAD_IN_ZONE = 7;

/** `zones` has an entry for each instance of the group. */
function shortageIn(strategy: Strategy, zones: readonly string[], zone: string): Failure | undefined {
  const here = zones.filter((each) => each === zone).length;
  if (strategy === 'cluster' && here < zones.length)
    return failure('InsufficientInstanceCapacity', `The placement group has no capacity in ${zone}.`);
  return strategy === 'spread' && here >= MOST_SPREAD_IN_ZONE
    ? failure('UnfulfillableCapacity', "You've reached the limit of instances in this spread placement group.")
    : undefined;
}

export class PlacementGroups {
  private readonly all: FakePlacementGroup[] = [];

  constructor(
    private readonly context: Context,
    private readonly instances: Instances,
  ) {}

  add(name: string, strategy: Strategy, partitions = 2): FakePlacementGroup {
    const { region, accountId } = this.context;
    const arn = `arn:aws:ec2:${region}:${accountId}:placement-group/${name}`;
    const group = {
      id: this.context.newId('pg'),
      arn,
      name,
      strategy,
      refusals: 0,
      ...(strategy === 'partition' && { partitions }),
    };
    this.all.push(group);
    return group;
  }

  /** Where in its group a launch would go, if it names one, or why it cannot launch. */
  admit(
    { hardware, subnet, tenancy }: CapacityPool,
    { Placement }: RequestLaunchTemplateData,
  ): Launch['placement'] | Failure {
    const { GroupId, GroupName, PartitionNumber: partition } = Placement ?? {};
    if (!GroupId && !GroupName) return undefined;
    const group = this.all.find(({ id, name }) => id === GroupId || name === GroupName);
    if (!group)
      return failure('InvalidPlacementGroup.Unknown', `The placement group '${GroupId ?? GroupName}' is unknown.`);
    const { strategy, partitions = 0 } = group;
    if (!strategiesOf(hardware.name).includes(strategy) || (strategy === 'spread' && tenancy === 'dedicated'))
      return failure(
        'InvalidParameterCombination',
        `${strategy} placement groups are not supported by this ${hardware.name}`,
      );
    if (partition !== undefined && (partition < 1 || partition > partitions))
      return failure('InvalidParameterValue', `The placement group has no partition ${partition}`);

    const zones = this.instances.all.flatMap((each) =>
      isAlive(each) && each.launch.placement?.group === group ? each.zone : [],
    );
    const shortage = shortageIn(strategy, zones, subnet.zone);
    if (shortage) {
      group.refusals++;
      return shortage;
    }
    return { group, partition: partitions > 0 ? (partition ?? 1 + (zones.length % partitions)) : undefined };
  }

  route(): Route {
    return route(DescribePlacementGroupsCommand, ({ GroupIds = [], GroupNames = [], Filters }) => {
      if (Filters) throw notSimulated('filters on placement groups');
      const named = [...GroupIds, ...GroupNames].map((key) => {
        const group = this.all.find(({ id, name }) => (GroupIds.includes(key) ? id : name) === key);
        if (!group) throw awsError('InvalidPlacementGroup.Unknown', `The placement group '${key}' is unknown.`);
        return group;
      });
      return {
        PlacementGroups: (named.length > 0 ? named : this.all).map(({ id, arn, name, strategy, partitions }) => ({
          GroupId: id,
          GroupArn: arn,
          GroupName: name,
          State: 'available',
          Strategy: strategy,
          PartitionCount: partitions,
          SpreadLevel: strategy === 'spread' ? 'rack' : undefined,
        })),
      };
    });
  }
}
