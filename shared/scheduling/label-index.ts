import { remember } from '../model/cache.ts';
import type { LabelSelector, Labels } from '../model/kube.ts';
import { matchesSelector } from '../model/selectors.ts';

interface Entry<Item> {
  item: Item;
  selector: LabelSelector | undefined;
  position: number;
}

/** Finds the items whose selectors match some labels without trying them all. */
export class LabelIndex<Item> {
  /** By the key and then the value of one label that the selector demands. */
  private readonly anchored = new Map<string, Map<string | undefined, Entry<Item>[]>>();
  private readonly others: Entry<Item>[] = [];

  constructor(items: readonly Item[], selectorOf: (item: Item) => LabelSelector | undefined) {
    for (const [position, item] of items.entries()) {
      const selector = selectorOf(item);
      const [key, value] = Object.entries(selector?.matchLabels ?? {}).at(-1) ?? [];
      const byValue = key === undefined ? undefined : remember(this.anchored, key, () => new Map());
      (byValue ? remember(byValue, value, () => []) : this.others).push({ item, selector, position });
    }
  }

  /** In the order given. */
  selecting(labels: Labels | undefined): Item[] {
    let entries = this.others;
    for (const key in labels) {
      const anchored = this.anchored.get(key)?.get(labels[key]);
      if (anchored) entries = entries.concat(anchored);
    }
    if (entries.length === 0) return [];
    return entries
      .filter(({ selector }) => matchesSelector(selector, labels))
      .sort((a, b) => a.position - b.position)
      .map(({ item }) => item);
  }
}
