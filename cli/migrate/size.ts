// Every change to a group's size. None of them lets the group choose which instance to terminate.
import {
  CreateOrUpdateTagsCommand,
  SuspendProcessesCommand,
  TerminateInstanceInAutoScalingGroupCommand,
  UpdateAutoScalingGroupCommand,
} from '@aws-sdk/client-auto-scaling';
import { callAws, errorCode, errorMessage, isTransientAwsError } from '../../functions/adapters/retry.ts';
import { MINUTE_MS } from '../../shared/model/duration.ts';
import { ResumableError, waitFor } from '../adopt/ports.ts';
import { type Group, type Migrator, readGroup } from './group.ts';

/** This tag records the group's bounds and size before it was frozen, so that a later run or the user can read them. */
const BEFORE_TAG = 'dovetail/before-migration';
/** Without Launch the group can only shrink, so a size that was read is never less than the true one. */
const SUSPENDED_PROCESSES = ['Launch', 'AZRebalance', 'AlarmNotification', 'ScheduledActions', 'InstanceRefresh'];
const TRANSIENT_CODE = /^(ScalingActivityInProgress|ResourceContention)/;

function isFrozen({ suspended }: Group): boolean {
  return SUSPENDED_PROCESSES.every((name) => suspended.includes(name));
}

export function sizeAtStart(group: Group): number {
  const recorded = isFrozen(group) ? /size=(\d+)/.exec(group.tags[BEFORE_TAG] ?? '')?.[1] : undefined;
  return Number(recorded ?? group.instances.length);
}

/** Tells the user how to undo the freeze when a run stops, even halfway through freezing. */
export function frozenNotice({ name }: Group): string {
  return (
    `Once frozen, group ${name} launches and replaces no node. To give up, restore the bounds in its tag ${BEFORE_TAG}, ` +
    `and run: aws autoscaling resume-processes --auto-scaling-group-name ${name} --scaling-processes ${SUSPENDED_PROCESSES.join(' ')}`
  );
}

/** Cluster Autoscaler keeps within a group's bounds, and Auto Scaling refuses it if it does not. */
export async function freeze(migrator: Migrator, group: Group): Promise<void> {
  const { autoScaling } = migrator;
  const { name, min, max, instances, suspended } = group;
  if (!isFrozen(group) || group.tags[BEFORE_TAG] === undefined) {
    const Value = `min=${min} max=${max} size=${instances.length} suspended=${suspended.join('+')}`;
    const tag = {
      ResourceId: name,
      ResourceType: 'auto-scaling-group',
      Key: BEFORE_TAG,
      Value,
      PropagateAtLaunch: false,
    };
    await callAws(migrator, () => autoScaling.send(new CreateOrUpdateTagsCommand({ Tags: [tag] })));
    const request = { AutoScalingGroupName: name, ScalingProcesses: SUSPENDED_PROCESSES };
    await callAws(migrator, () => autoScaling.send(new SuspendProcessesCommand(request)));
  }
  await waitFor(migrator, async () =>
    isFrozen(await readGroup(migrator, name)) ? [] : [`group ${name} to stop launching`],
  );
  // A launch that began before the suspension still adds an instance, and a lower size would terminate one.
  const frozen = await readGroup(migrator, name);
  if (frozen.desired > frozen.instances.length) await migrator.clock.sleep(MINUTE_MS);
  await pinSize(migrator, name);
}

/** Sets the group's desired capacity and both bounds to the instances that it has. */
export async function pinSize(migrator: Migrator, name: string): Promise<void> {
  await waitFor(migrator, async () => {
    const group = await readFrozen(migrator, name);
    const size = group.instances.length;
    if ([group.min, group.max, group.desired].every((each) => each === size)) return [];
    return [(await attempt(() => resize(migrator, group, size))) ?? `group ${name} to show a size of ${size}`];
  });
}

/**
 * The call is not idempotent: repeated, it lowers the desired capacity again, and the group terminates a node of its
 * own choice. So each try starts from a new read, and a minimum one below the size lets only one decrement through.
 */
export async function removeInstance(migrator: Migrator, name: string, id: string): Promise<void> {
  const request = { InstanceId: id, ShouldDecrementDesiredCapacity: true };
  let isAccepted = false;
  await waitFor(migrator, async () => {
    const group = await readFrozen(migrator, name);
    if (!group.instances.some((instance) => instance.id === id)) return [];
    const obstacle = await attempt(async () => {
      if (isAccepted) return;
      await resize(migrator, group, group.instances.length - 1);
      await migrator.autoScaling.send(new TerminateInstanceInAutoScalingGroupCommand(request));
      isAccepted = true;
    });
    return [obstacle ?? `instance ${id} to leave the group`];
  });
}

async function readFrozen(migrator: Migrator, name: string): Promise<Group> {
  const group = await readGroup(migrator, name);
  if (isFrozen(group)) return group;
  throw new ResumableError(
    `Something has resumed the processes of group ${name}; stop whatever manages it, such as Terraform`,
  );
}

function resize({ autoScaling }: Migrator, { name, instances }: Group, MinSize: number): Promise<unknown> {
  const size = instances.length;
  return autoScaling.send(
    new UpdateAutoScalingGroupCommand({ AutoScalingGroupName: name, MinSize, MaxSize: size, DesiredCapacity: size }),
  );
}

/** Gives what to wait for when AWS refuses for the moment. */
async function attempt(change: () => Promise<unknown>): Promise<string | undefined> {
  try {
    await change();
    return undefined;
  } catch (error) {
    const isGone = errorCode(error) === 'ValidationError' && /No managed instance found/i.test(errorMessage(error));
    if (isGone || isTransientAwsError(error) || TRANSIENT_CODE.test(errorCode(error)))
      return `Auto Scaling, which says: ${errorMessage(error)}`;
    throw error;
  }
}
