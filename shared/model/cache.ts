interface Store<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value under a key, made on first use. */
export function remember<Key, Value>(store: Store<Key, Value>, key: Key, make: () => NoInfer<Value>): Value {
  let value = store.get(key);
  if (value === undefined) {
    value = make();
    store.set(key, value);
  }
  return value;
}

/** A cache by text that outlives an invocation, so it starts afresh rather than grow without end. */
export class BoundedCache<Value> extends Map<string, Value> {
  override set(key: string, value: Value): this {
    if (this.size >= 50_000) this.clear();
    return super.set(key, value);
  }
}

export function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

/** The value made last for a key, with what it was made of. */
export type LastMade<Key extends object, Value> = WeakMap<Key, { inputs: readonly unknown[]; value: Value }>;

/** Makes the value again only when one of its inputs is another. */
export function rememberWhile<Key extends object, Value>(
  cache: LastMade<Key, Value>,
  key: Key,
  inputs: readonly unknown[],
  make: () => Value,
): Value {
  const last = cache.get(key);
  if (last?.inputs.length === inputs.length && inputs.every((input, at) => input === last.inputs[at]))
    return last.value;
  const value = make();
  cache.set(key, { inputs, value });
  return value;
}

export function increase<Key>(counts: Map<Key, number>, key: Key, amount: number): void {
  const count = (counts.get(key) ?? 0) + amount;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}
