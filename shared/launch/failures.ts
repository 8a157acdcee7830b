// What EC2's error codes mean for a launch, whether thrown or listed inside a 200.
import { distinctBy } from '../model/collections.ts';

export interface Failure {
  code: string;
  message: string;
}

export type FailureKind = 'no-capacity' | 'try-again' | 'refused';

/** Out of addresses, or of whole prefixes. */
const FULL_SUBNET = ['InsufficientFreeAddressesInSubnet', 'InsufficientCidrBlocks'];

/** Without this role Spot is out of reach but On-Demand is not, so the launch goes on to its fallback. */
const NO_SPOT_ROLE = 'AuthFailure.ServiceLinkedRoleCreationNotPermitted';

const NO_CAPACITY = new Set([
  'InsufficientCapacity',
  'InsufficientHostCapacity',
  'InsufficientInstanceCapacity',
  'InsufficientVolumeCapacity',
  'InstanceLimitExceeded',
  'MaxFleetCountExceeded',
  'MaxSpotInstanceCountExceeded',
  'ReservationCapacityExceeded',
  'SpotMaxPriceTooLow',
  'UnfulfillableCapacity',
  'Unsupported',
  'VcpuLimitExceeded',
  ...FULL_SUBNET,
  NO_SPOT_ROLE,
]);

const TRANSIENT = /^(RequestLimitExceeded|.*Throttl.*|Internal(Error|Failure)|ServerInternal|(Service)?Unavailable)$/;

/** The first that matches "code: message" applies. */
const FIXES: [RegExp, string][] = [
  [/^AuthFailure\.ServiceLinkedRole/, 'run "aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"'],
  [/^(VcpuLimit|InstanceLimit|MaxSpotInstanceCount|MaxFleetCount)Exceeded/, "raise the account's EC2 quota"],
  [/^Insufficient(FreeAddresses|CidrBlocks)/, 'free some addresses, or select more subnets in the EC2NodeClass'],
  [/^LaunchTemplateLimitExceeded/, "delete some of the Region's launch templates; Dovetail removes only its own"],
  [
    /iam:PassRole/,
    "deploy the stack with the EC2NodeClass's profile in instanceProfiles, or its role in extraNodeRoleNames",
  ],
  [
    /^(UnauthorizedOperation|AccessDenied)/,
    "check that the stack may pass the EC2NodeClass's role, and that no service control policy forbids the launch",
  ],
  [/instance ?profile/i, "check the EC2NodeClass's role or instanceProfile"],
  [
    /kms/i,
    "check that the EC2NodeClass's kmsKeyID is in the stack's ebsKmsKeyArns, and that the key's policy allows its use",
  ],
  [/capacity ?reservation/i, "check that reservation, and the EC2NodeClass's capacityReservationSelectorTerms"],
  [/^InvalidPlacementGroup/, "check the EC2NodeClass's placementGroupSelector"],
  [/^InvalidAMI/, "check the EC2NodeClass's amiSelectorTerms"],
  [/^InvalidSubnet/, "check the EC2NodeClass's subnetSelectorTerms"],
  [
    /^Invalid(Security)?Group|security group/i,
    "check that the EC2NodeClass's security groups exist in its subnets' VPC",
  ],
  [/^Invalid(BlockDevice|Snapshot)|volume/i, "check the EC2NodeClass's blockDeviceMappings"],
  [/^InvalidUserData/, "check the EC2NodeClass's userData"],
];

/** A fleet repeats one error for each of its offerings. A few distinct ones are enough. */
const MOST_DESCRIBED = 3;
const LONGEST_MESSAGE = 300;

export function isMissingTemplate({ code }: Failure): boolean {
  return /^InvalidLaunchTemplate(Name|Id)\.(Version)?NotFound/.test(code);
}

export function isFullSubnet({ code }: Failure): boolean {
  return FULL_SUBNET.includes(code);
}

/** A full placement group has the same error code as any other lack of capacity. */
export function isFullGroup({ message }: Failure): boolean {
  return /limit of instances in this spread placement group/i.test(message);
}

export function sortFailure(failure: Failure): FailureKind {
  const { code, message } = failure;
  if (NO_CAPACITY.has(code)) return 'no-capacity';
  if (code === 'InvalidFleetConfiguration' && /not supported in your requested/i.test(message)) return 'no-capacity';
  // EC2 takes some seconds to see a new template or instance profile.
  const isUnseenProfile = code.startsWith('InvalidParameter') && /invalid iam instance profile/i.test(message);
  return TRANSIENT.test(code) || isMissingTemplate(failure) || isUnseenProfile ? 'try-again' : 'refused';
}

/**
 * Sorts the errors of a fleet that launched nothing. While any offering went untried, trying again may work. A lack of
 * capacity outranks a refusal, since EC2 got as far as looking: the refusal is about one type, not the whole class.
 */
export function sortFailures(failures: readonly Failure[]): FailureKind {
  const kinds = new Set(failures.map(sortFailure));
  if (kinds.size === 0 || kinds.has('try-again')) return 'try-again';
  return kinds.has('no-capacity') ? 'no-capacity' : 'refused';
}

export function describeFailures(failures: readonly Failure[]): string {
  if (failures.length === 0) return 'EC2 launched nothing and gave no reason';
  const distinct = distinctBy(failures, ({ code }) => code);
  return distinct.slice(0, MOST_DESCRIBED).map(describeFailure).join('. ');
}

function describeFailure(failure: Failure): string {
  // A denial carries a kilobyte of ciphertext that would hide the rest.
  const message = failure.message.replace(/\s*Encoded authorization failure message:.*/s, '').replace(/\.\s*$/, '');
  const cause = `${failure.code}: ${message.slice(0, LONGEST_MESSAGE)}`;
  const fallback = sortFailure(failure) === 'refused' ? 'correct that setting in the EC2NodeClass' : undefined;
  const fix = FIXES.find(([pattern]) => pattern.test(`${failure.code}: ${message}`))?.[1] ?? fallback;
  return fix ? `${cause}; ${fix}` : cause;
}
