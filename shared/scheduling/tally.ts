import { increase } from '../model/collections.ts';
import { LABEL } from '../model/names.ts';
import type { NodeInfo } from './node-info.ts';
import { unmetClause, untoleratedTaint } from './node-rules.ts';
import type { Scope } from './rules.ts';

/** Pods counted by the value of one topology key. */
export class Tally {
  readonly key: string;
  readonly counts = new Map<string, number>();
  total = 0;
  /** Of the total, those on booting machines that could turn out to be in any domain. */
  undecided = 0;

  constructor(key: string) {
    this.key = key;
  }

  add(host: NodeInfo, amount: number): void {
    const domain = host.labels[this.key];
    if (domain === undefined && !host.mayGain?.(this.key)) return;
    this.total += amount;
    if (domain === undefined) this.undecided += amount;
    else if (!isBeyond(host, this.key)) increase(this.counts, domain, amount);
  }

  at(host: NodeInfo): number {
    const domain = host.labels[this.key];
    return domain === undefined ? 0 : (this.counts.get(domain) ?? 0);
  }
}

/** The domains of one scope, shared by every constraint that has it. */
export class Domains {
  readonly scope: Scope;
  private readonly found = new Set<string>();
  /** A pod that is within its skew of zero never needs the list, so the hosts are read only on demand. */
  private unread: readonly NodeInfo[];
  private readonly hosts: readonly NodeInfo[];
  private readonly planned = new Map<string, number>();

  constructor(scope: Scope, hosts: readonly NodeInfo[]) {
    this.scope = scope;
    this.hosts = hosts;
    this.unread = hosts;
  }

  get values(): ReadonlySet<string> {
    for (const host of this.unread) if (!this.found.has(host.labels[this.scope.key] ?? '')) this.include(host);
    this.unread = [];
    return this.found;
  }

  /** Makes a domain of the host's value, and says whether the host is in scope. */
  include(host: NodeInfo): boolean {
    const domain = isBeyond(host, this.scope.key) ? undefined : domainOf(this.scope, host);
    if (domain !== undefined) this.found.add(domain);
    return domain !== undefined;
  }

  /** Counts pods planned for a site in scope. When all are taken back, a domain that only they opened is gone. */
  plan(site: NodeInfo, amount: number): void {
    const domain = site.labels[this.scope.key] ?? '';
    increase(this.planned, domain, amount);
    if (this.planned.has(domain)) return;
    this.found.delete(domain);
    this.unread = this.hosts;
  }
}

export class SpreadTally extends Tally {
  readonly domains: Domains;
  /** Domains that have no node yet, but that a plan may open. They count as empty. */
  readonly expected = new Set<string>();

  constructor(domains: Domains) {
    super(domains.scope.key);
    this.domains = domains;
  }

  override add(host: NodeInfo, amount: number): void {
    if (!this.domains.include(host)) return;
    super.add(host, amount);
    if (host.isSite) this.domains.plan(host, amount);
  }

  /** The count of the emptiest domain. */
  least(minDomains: number): number {
    const { size } = this.domains.values;
    if (size === 0 || size < minDomains || this.counts.size < size) return 0;
    for (const domain of this.expected) if (!this.counts.has(domain)) return 0;
    let least = Infinity;
    for (const count of this.counts.values()) if (count < least) least = count;
    return least;
  }
}

/** The domain that a host belongs to, or undefined when it is out of scope. */
function domainOf(scope: Scope, host: NodeInfo): string | undefined {
  const inScope =
    scope.keys.every((key) => host.labels[key] !== undefined || host.mayGain?.(key)) &&
    !unmetClause(scope.node, host, true) &&
    !(scope.tolerations && untoleratedTaint(host.taints, scope.tolerations));
  return inScope ? host.labels[scope.key] : undefined;
}

/** A site is no single host, so it has nothing to say about hostnames. */
export function isBeyond(host: NodeInfo, key: string): boolean {
  return host.isSite === true && key === LABEL.hostname;
}
