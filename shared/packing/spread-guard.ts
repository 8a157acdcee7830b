// Any new node can change a spread: by holding pods that it counts, or just by bringing an empty domain into being.

import { remember } from '../model/cache.ts';
import { isWide } from '../scheduling/binding.ts';
import { untoleratedTaint } from '../scheduling/node-rules.ts';
import { SelectorIndex } from '../scheduling/pod-selector.ts';
import type { Scope } from '../scheduling/rules.ts';
import type { Topology } from '../scheduling/topology.ts';
import type { Group } from './groups.ts';
import type { Share } from './lots.ts';
import type { Market } from './market.ts';
import type { Choice, Shelf, Subset } from './shelf.ts';

/** Narrows a launch's offerings to those that leave the planned spreads as they were planned. */
export class SpreadGuard {
  private readonly counters: SelectorIndex<Scope>;
  private readonly scopesByGroup = new Map<Group, Scope[]>();
  /** The scopes in which a new, empty domain would strand pods, with the domains that were allowed for. */
  private readonly fragile = new Map<string, { scope: Scope; known: string[] }>();
  private readonly harmlessByShelf = new Map<Shelf, Subset>();

  constructor(groups: ReadonlySet<Group>, market: Market, topology: Topology) {
    this.counters = new SelectorIndex(market.namespaceLabels);
    const spreads = [...groups].flatMap(({ profile }) => profile.required.spreads.filter(isWide));
    for (const spread of new Map(spreads.map((each) => [`${each.maxSkew} ${each.id}`, each])).values()) {
      const { scope } = spread;
      this.counters.add(spread.selector, scope);
      const { counts, domains, expected } = topology.spreadOf(spread);
      if (![...counts.values()].some((count) => count > spread.maxSkew)) continue;
      const known = this.fragile.get(scope.id)?.known ?? [...new Set([...domains.values, ...expected])].sort();
      this.fragile.set(scope.id, {
        scope,
        known: known.filter((each) => domains.values.has(each) || expected.has(each)),
      });
    }
  }

  /** The choices that open no such domain. */
  harmless(shelf: Shelf): Subset {
    return remember(this.harmlessByShelf, shelf, () => {
      let subset = shelf.all;
      for (const { scope, known } of this.fragile.values())
        subset = shelf.filter(subset, `within ${scope.id} ${known}`, () => {
          const domainOf = domainReader(shelf, scope);
          return (choice) => [undefined, ...known].includes(domainOf(choice));
        });
      return subset;
    });
  }

  /** The choices on which these pods would count where they count on the planned one. */
  alike(shelf: Shelf, shares: readonly Share[], planned: Choice): Subset {
    const harmless = this.harmless(shelf);
    const isHarmless = harmless.has[planned.index] === 1;
    const counting = shares.flatMap(({ lot }) => lot.members.flatMap(({ group }) => this.scopesOf(group)));
    const scopes = [...counting, ...(isHarmless ? [] : [...this.fragile.values()].map(({ scope }) => scope))];
    let subset = isHarmless ? harmless : shelf.all;
    for (const scope of new Map(scopes.map((each) => [each.id, each])).values()) {
      const domainOf = domainReader(shelf, scope);
      const domain = domainOf(planned);
      subset = shelf.filter(subset, `in ${scope.id} ${domain}`, () => (choice) => domainOf(choice) === domain);
    }
    return subset;
  }

  private scopesOf(group: Group): Scope[] {
    return remember(this.scopesByGroup, group, () => [
      ...new Map(this.counters.selecting(group.pod).map((scope) => [scope.id, scope])).values(),
    ]);
  }
}

function domainReader(shelf: Shelf, scope: Scope): (choice: Choice) => string | undefined {
  if (scope.tolerations && untoleratedTaint(shelf.taints, scope.tolerations)) return () => undefined;
  const { has } = shelf.matching(shelf.all, scope.node);
  return (choice) =>
    has[choice.index] && scope.keys.every((key) => shelf.labelOf(choice, key) !== undefined)
      ? shelf.labelOf(choice, scope.key)
      : undefined;
}
