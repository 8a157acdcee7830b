import { DescribeSubnetsCommand } from '@aws-sdk/client-ec2';
import type { FreeAddresses } from '../../../shared/launch/groups.ts';
import type { Ports } from '../../ports.ts';
import { errorMessage } from '../retry.ts';

/** A burst of launches shares one read. */
const TRUSTED_MS = 10_000;
/** A subnet can count free addresses and have no whole prefix left, so EC2's refusal outranks its count. */
const FULL_MS = 3 * 60_000;
const MOST_FILTER_VALUES = 200;

/** Remembers how many addresses each subnet has free. */
export class SubnetAddresses {
  private readonly counts = new Map<string, { free?: number; atMs: number }>();
  private readonly fullAtMs = new Map<string, number>();

  constructor(private readonly ports: Ports<'ec2'>) {}

  async read(ids: readonly string[]): Promise<FreeAddresses> {
    const { ports, counts, fullAtMs } = this;
    const ageMs = (atMs = -Infinity): number => ports.clock.now() - atMs;
    if (ids.some((id) => ageMs(counts.get(id)?.atMs) >= TRUSTED_MS)) {
      const free = await countAddresses(ports, ids);
      for (const id of ids) counts.set(id, { free: free.get(id), atMs: ports.clock.now() });
    }
    return Object.fromEntries(ids.map((id) => [id, ageMs(fullAtMs.get(id)) < FULL_MS ? 0 : counts.get(id)?.free]));
  }

  markFull(id: string): void {
    this.fullAtMs.set(id, this.ports.clock.now());
  }
}

/** One try only: a launch that does not know the counts is better than one that waits for them. */
async function countAddresses(ports: Ports<'ec2'>, ids: readonly string[]): Promise<Map<unknown, number | undefined>> {
  try {
    const Filters = [{ Name: 'subnet-id', Values: ids.slice(0, MOST_FILTER_VALUES) }];
    const { Subnets = [] } = await ports.aws.ec2.send(new DescribeSubnetsCommand({ Filters }));
    return new Map(Subnets.map((subnet) => [subnet.SubnetId, subnet.AvailableIpAddressCount]));
  } catch (error) {
    ports.logger.warn("Could not count the subnets' free addresses", { cause: errorMessage(error) });
    return new Map();
  }
}
