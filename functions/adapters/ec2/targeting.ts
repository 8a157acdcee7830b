// How a launch is aimed at a market, a capacity reservation and a placement group.
import type { RequestLaunchTemplateData } from '@aws-sdk/client-ec2';
import { reservationOf } from '../../../shared/catalog/reservations/offerings.ts';
import { LaunchRefusal } from '../../../shared/launch/refusal.ts';
import { isDedicated } from '../../../shared/launch/tenancy.ts';
import type { FleetRequest, LaunchInput } from '../compute.ts';

type OwnMarket = 'capacity-block' | 'interruptible-capacity-reservation';

/** Blocks and interruptible reservations are markets of their own. Any other reservation is On-Demand to EC2. */
function ownMarketOf({ nodeClass, offerings: [offering] }: LaunchInput): OwnMarket | undefined {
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
  const market = ownMarketOf(input);
  if (!market) return undefined;
  const isBlock = market === 'capacity-block';
  return {
    TargetCapacitySpecification: {
      TotalTargetCapacity: 1,
      DefaultTargetCapacityType: isBlock ? market : 'reserved-capacity',
    },
    ...(!isBlock && { ReservedCapacityOptions: { ReservationTypes: [market] } }),
  };
}

export function reservationUseOf(input: LaunchInput): RequestLaunchTemplateData {
  const CapacityReservationId = input.offerings[0]?.reservationId;
  if (!CapacityReservationId) {
    // A class that counts its reservations must not slip into open ones uncounted. Any other may as well use them.
    const isCounting = input.nodeClass.spec.capacityReservationSelectorTerms?.length;
    return isCounting ? { CapacityReservationSpecification: { CapacityReservationPreference: 'none' } } : {};
  }
  const MarketType = ownMarketOf(input);
  return {
    CapacityReservationSpecification: {
      // A full reservation then fails the launch, and does not bill it On-Demand behind our back.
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
