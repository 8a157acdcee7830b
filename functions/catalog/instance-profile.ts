import {
  GetInstanceProfileCommand,
  type InstanceProfile,
  ListInstanceProfilesForRoleCommand,
} from '@aws-sdk/client-iam';
import { compareText } from '../../shared/model/hash.ts';
import type { EC2NodeClass } from '../../shared/model/karpenter.ts';
import { readPages } from '../adapters/ec2/paging.ts';
import { errorCode, unlessCode } from '../adapters/retry.ts';
import type { Ports } from '../ports.ts';
import type { Resolution } from './resolution.ts';

const NO_SUCH_ENTITY = /^NoSuchEntity/;

/** Dovetail has no right to create a profile, so it uses one that exists. */
export function resolveInstanceProfile(
  ports: Ports<'iam'>,
  { spec, status }: EC2NodeClass,
): Promise<Resolution<string>> {
  return spec.instanceProfile
    ? givenProfile(ports, spec.instanceProfile)
    : profileOfRole(ports, spec.role ?? '', status?.instanceProfile);
}

async function givenProfile(ports: Ports<'iam'>, name: string): Promise<Resolution<string>> {
  try {
    await ports.aws.iam.send(new GetInstanceProfileCommand({ InstanceProfileName: name }));
  } catch (error) {
    // Naming the profile is the way to work where IAM is out of reach, so only a clear "no" counts.
    if (NO_SUCH_ENTITY.test(errorCode(error)))
      return {
        reason: 'InstanceProfileNotFound',
        message: `instance profile ${JSON.stringify(name)} does not exist; create it, or name the one in the stack's outputs`,
      };
  }
  return { found: name };
}

async function profileOfRole(
  ports: Ports<'iam'>,
  role: string,
  current: string | undefined,
): Promise<Resolution<string>> {
  // IAM takes a role's name without its path.
  const RoleName = role.slice(role.lastIndexOf('/') + 1);
  const profiles = await unlessCode(NO_SUCH_ENTITY, listProfiles(ports, RoleName));
  if (!profiles)
    return {
      reason: 'RoleNotFound',
      message: `role ${JSON.stringify(role)} does not exist; create it, or name the node role in the stack's outputs`,
    };
  const [best] = profiles.sort(
    (a, b) =>
      Number(isManagedByOthers(a)) - Number(isManagedByOthers(b)) ||
      Number(b.InstanceProfileName === current) - Number(a.InstanceProfileName === current) ||
      compareText(a.InstanceProfileName ?? '', b.InstanceProfileName ?? ''),
  );
  if (best?.InstanceProfileName) return { found: best.InstanceProfileName };
  const name = `--instance-profile-name ${RoleName}`;
  return {
    reason: 'InstanceProfileNotFound',
    message:
      `role ${JSON.stringify(role)} is in no instance profile; run "aws iam create-instance-profile ${name}" ` +
      `and "aws iam add-role-to-instance-profile ${name} --role-name ${RoleName}"`,
  };
}

function listProfiles(ports: Ports<'iam'>, RoleName: string): Promise<InstanceProfile[]> {
  return readPages(
    ports,
    async (Marker) => {
      const page = await ports.aws.iam.send(new ListInstanceProfilesForRoleCommand({ RoleName, Marker }));
      return { profiles: page.InstanceProfiles, NextToken: page.IsTruncated ? page.Marker : undefined };
    },
    (page) => page.profiles,
  );
}

/** A managed node group or Karpenter made it, and will delete it when it has no more use for it. */
function isManagedByOthers({ InstanceProfileName = '', Path = '' }: InstanceProfile): boolean {
  return /^eks-[0-9a-f]{8}-/.test(InstanceProfileName) || Path.startsWith('/karpenter/');
}
