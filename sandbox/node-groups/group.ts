// An Auto Scaling group that keeps to its desired capacity, and knows nothing of pods.
import type { Labels, Taint } from '../../shared/model/kube.ts';
import { TAG } from '../../shared/model/names.ts';
import type { Account } from '../aws/account.ts';
import { type FakeInstance, isAlive } from '../aws/instances.ts';
import { awsError } from '../aws/service.ts';
import { joiningUserData } from './boot.ts';

export interface GroupOptions {
  name: string;
  size: number;
  min?: number;
  max?: number;
  instanceType?: string;
  zones?: string[];
  labels?: Labels;
  taints?: Taint[];
  /** EKS then gives the Auto Scaling group another name, and a hook that delays each termination. */
  isManaged?: boolean;
}

export interface GroupInstance {
  instance: FakeInstance;
  /** When its lifecycle hook ends and it is terminated. */
  endsAtMs?: number;
}

const HOOK_MS = 60_000;

export class FakeGroup {
  readonly name: string;
  readonly zones: string[];
  readonly instanceType: string;
  readonly suspended = new Set<string>();
  readonly tags: Record<string, string>;
  /** The instances that it chose to end by itself, without a drain. */
  readonly victims: string[] = [];
  instances: GroupInstance[] = [];
  min: number;
  max: number;
  desired: number;

  constructor(
    private readonly account: Account,
    private readonly now: () => number,
    readonly options: GroupOptions,
  ) {
    const { name, size, isManaged } = options;
    this.name = isManaged ? `eks-${name}-5ec7a1b2` : name;
    this.zones = options.zones ?? [`${account.region}a`, `${account.region}b`];
    this.instanceType = options.instanceType ?? 'm6i.large';
    this.min = options.min ?? size;
    this.max = options.max ?? 2 * size;
    this.desired = size;
    this.tags = {
      [TAG.cluster(account.clusterName)]: 'owned',
      ...(isManaged && { 'eks:cluster-name': account.clusterName, 'eks:nodegroup-name': name }),
    };
    this.reconcile();
  }

  staying(): GroupInstance[] {
    return this.instances.filter(({ endsAtMs }) => endsAtMs === undefined);
  }

  /** A bound that moves past the desired capacity drags it along. */
  resize(min = this.min, max = this.max, desired = Math.min(max, Math.max(min, this.desired))): void {
    if (min < 0 || min > desired || desired > max)
      throw awsError(
        'ValidationError',
        `Desired capacity:${desired} must be between the specified min size:${min} and max size:${max}`,
      );
    [this.min, this.max, this.desired] = [min, max, desired];
  }

  /** A second call for the same instance decrements again, as in AWS. */
  terminate(entry: GroupInstance, decrements: boolean): void {
    if (decrements && this.desired <= this.min)
      throw awsError(
        'ValidationError',
        `Currently, desiredSize equals minSize (${this.min}). Terminating instance without replacement will violate group's min size constraint.`,
      );
    if (decrements) this.desired--;
    entry.endsAtMs ??= this.now() + (this.options.isManaged ? HOOK_MS : 0);
  }

  reconcile(): void {
    for (const entry of this.instances) {
      if (!isAlive(entry.instance)) entry.endsAtMs ??= this.now();
      if ((entry.endsAtMs ?? Infinity) <= this.now()) this.account.terminate(entry.instance.id);
    }
    this.instances = this.instances.filter(({ instance }) => instance.state !== 'terminated');
    if (this.mayRun('Launch')) {
      while (this.staying().length < this.desired) this.launch();
      const counts = this.zones.map((zone) => this.inZone(zone).length);
      // Rebalancing launches first, and the excess then goes from the fullest zone.
      if (this.mayRun('AZRebalance') && Math.max(...counts) - Math.min(...counts) > 1) this.launch();
    }
    while (this.mayRun('Terminate') && this.staying().length > this.desired) {
      const [victim] = this.inZone(this.byCount().at(-1));
      if (!victim) return;
      this.victims.push(victim.instance.id);
      this.terminate(victim, false);
    }
  }

  private mayRun(process: string): boolean {
    return !this.suspended.has(process);
  }

  private inZone(zone: string | undefined): GroupInstance[] {
    return this.staying().filter(({ instance }) => instance.zone === zone);
  }

  private byCount(): string[] {
    return this.zones.toSorted((a, b) => this.inZone(a).length - this.inZone(b).length);
  }

  private launch(): void {
    const { name, labels, taints, isManaged } = this.options;
    const instance = this.account.addInstance({
      type: this.instanceType,
      zone: this.byCount()[0] ?? '',
      tags: { [TAG.cluster(this.account.clusterName)]: 'owned', 'aws:autoscaling:groupName': this.name },
      userData: joiningUserData(
        this.account,
        { ...labels, ...(isManaged && { 'eks.amazonaws.com/nodegroup': name }) },
        taints,
      ),
      roleName: `${name}-nodes`,
    });
    this.instances.push({ instance });
  }
}
