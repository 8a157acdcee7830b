// The parts of a launch that name a capacity reservation or a placement group.
import type { RequestLaunchTemplateData } from '@aws-sdk/client-ec2';
import { reservationOf } from '../../../shared/catalog/reservations/offerings.ts';
import { LaunchRefusal } from '../../../shared/launch/refusal.ts';
import { isDedicated } from '../../../shared/launch/tenancy.ts';
import type { FleetRequest, LaunchInput } from '../compute.ts';

type MarketType = 'capacity-block' | 'interruptible-capacity-reservation';

/** Capacity Blocks and interruptible reservations each have their own MarketType. Any other reservation is On-Demand to EC2. */
function marketTypeOf({ nodeClass, offerings: [offering] }: LaunchInput): MarketType | undefined {
  if (!offering?.reservationId) return undefined;
  const reservation = reservationOf(nodeClass, offering.reservationId);
  if (!reservation) throw new LaunchRefusal(`it no longer selects capacity reservation ${offering.reservationId}`);
  if (reservation.reservationType === 'capacity-block') return 'capacity-block';
  return reservation.interruptible ? 'interruptible-capacity-reservation' : undefined;
}

/** Undefined where the fleet asks for plain Spot or On-Demand. */
export function reservedFleetOptions(
  input: LaunchInput,
): Pick<FleetRequest, 'TargetCapacitySpecification' | 'ReservedCapacityOptions'> | undefined {
  const marketType = marketTypeOf(input);
  if (!marketType) return undefined;
  const isBlock = marketType === 'capacity-block';
  return {
    TargetCapacitySpecification: {
      TotalTargetCapacity: 1,
      DefaultTargetCapacityType: isBlock ? marketType : 'reserved-capacity',
    },
    ...(!isBlock && { ReservedCapacityOptions: { ReservationTypes: [marketType] } }),
  };
}

export function reservationUseOf(input: LaunchInput): RequestLaunchTemplateData {
  const CapacityReservationId = input.offerings[0]?.reservationId;
  if (!CapacityReservationId) {
    // A class that counts its reservations must not slip into open ones uncounted. Any other may as well use them.
    const isCounting = input.nodeClass.spec.capacityReservationSelectorTerms?.length;
    return isCounting ? { CapacityReservationSpecification: { CapacityReservationPreference: 'none' } } : {};
  }
  const MarketType = marketTypeOf(input);
  return {
    CapacityReservationSpecification: {
      // A full reservation then fails the launch, where EC2 would otherwise bill it On-Demand.
      CapacityReservationPreference: 'capacity-reservations-only',
      CapacityReservationTarget: { CapacityReservationId },
    },
    ...(MarketType && { InstanceMarketOptions: { MarketType } }),
  };
}

export function placementOf({ claim, offerings: [offering] }: LaunchInput): RequestLaunchTemplateData {
  const Placement = {
    ...(isDedicated(claim) && { Tenancy: 'dedicated' as const }),
    ...(offering?.placementGroupId && { GroupId: offering.placementGroupId }),
    ...(offering?.partition && { PartitionNumber: offering.partition }),
  };
  return Object.keys(Placement).length > 0 ? { Placement } : {};
}
