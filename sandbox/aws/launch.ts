// What a launch is made of, and how it fails.
import type { LaunchTemplateCapacityReservationSpecificationRequest } from '@aws-sdk/client-ec2';
import type { InstanceType, Offering } from '../../shared/model/catalog.ts';
import type { Image } from './images.ts';
import type { Subnet } from './network.ts';
import type { Tags } from './query.ts';
import type { System } from './systems.ts';

/** What an instance was launched with. */
export interface Launch {
  offering: Offering;
  hardware: InstanceType;
  subnet: Subnet;
  tags: Tags;
  image?: Image;
  /** Decoded. */
  userData: string;
  profileName?: string;
  roleName?: string;
  securityGroupIds: string[];
  system: System;
  /** The size of the disk that holds the kubelet's files. */
  rootDiskGib: number;
  /** How many EBS volumes it boots with. */
  volumes: number;
  efaInterfaces: number;
  ipv4Prefixes?: number;
  hasIpv6?: boolean;
  tenancy?: string;
  clientToken?: string;
  placement?: { group: FakePlacementGroup; partition?: number };
  /** What the template asked of reservations, and the one that it got. */
  reservationUse?: LaunchTemplateCapacityReservationSpecificationRequest;
  reservation?: FakeReservation;
}

export type Strategy = 'cluster' | 'partition' | 'spread';

export interface FakePlacementGroup {
  readonly id: string;
  readonly arn: string;
  readonly name: string;
  readonly strategy: Strategy;
  readonly partitions?: number;
  /** Offerings that it had no room for. */
  refusals: number;
}

/** The market that a launch must ask for, beside On-Demand. */
export type MarketType = 'capacity-block' | 'interruptible-capacity-reservation';

export interface ReservationOptions {
  type: string;
  zone: string;
  count: number;
  marketType?: MarketType;
  /** An open one also takes any launch that fits and has not opted out. */
  match?: 'open' | 'targeted';
  tags?: Tags;
  ownerId?: string;
  platform?: string;
  lastsMs?: number;
  placementGroup?: FakePlacementGroup;
}

/** A scenario may change it in place. */
export interface FakeReservation extends ReservationOptions {
  readonly id: string;
  state: 'active' | 'expired' | 'cancelled';
  endsAtMs?: number;
  /** Instances of other accounts that it is shared with. No call lists them. */
  usedElsewhere: number;
  /** Launches that it was too full for, or had ended before. */
  refusals: number;
}

export interface Failure {
  ErrorCode: string;
  ErrorMessage: string;
}

export type CapacityPool = Omit<Launch, 'tags'>;

export function failure(ErrorCode: string, ErrorMessage: string): Failure {
  return { ErrorCode, ErrorMessage };
}
