import type { Kind } from '../../../functions/adapters/kube/kinds.ts';
import { increase } from '../../../shared/model/collections.ts';
import type { KubeObject, Pod } from '../../../shared/model/kube.ts';
import { controllerOf, isDeleting, isFinished, isReady } from '../../../shared/model/pods.ts';
import type { ApiObject, Resource } from '../storage/resource.ts';
import type { Store } from '../storage/store.ts';

export interface Entry {
  resource: Resource;
  object: ApiObject;
}

/** Sets of values by key, in the order in which they were added. */
class Groups<T> {
  private readonly groups = new Map<string, Set<T>>();

  get(key: string | undefined): T[] {
    return [...(this.groups.get(key ?? '') ?? [])];
  }

  add(key: string, value: T): void {
    this.groups.set(key, (this.groups.get(key) ?? new Set<T>()).add(value));
  }

  delete(key: string, value: T): void {
    const group = this.groups.get(key);
    if (group?.delete(value) && group.size === 0) this.groups.delete(key);
  }
}

export function isActive(pod: Pod): boolean {
  return !isDeleting(pod) && !isFinished(pod);
}

/** Lookups that spare the controllers a pass over every pod. */
export class Indexes {
  private readonly byUid = new Map<string | undefined, Entry>();
  private readonly byOwner = new Groups<Entry>();
  private readonly byNode = new Groups<Entry>();
  private readonly activePods = new Map<string, number>();
  private readonly readyPods = new Map<string, number>();

  constructor(store: Store) {
    store.onChange(({ before, after }, resource) => {
      const object = after ?? before;
      if (!object) return;
      const entry = this.byUid.get(object.metadata.uid) ?? { resource, object };
      entry.object = object;
      if (after) this.byUid.set(object.metadata.uid, entry);
      else this.byUid.delete(object.metadata.uid);
      if (before?.metadata.ownerReferences !== after?.metadata.ownerReferences) {
        for (const { uid } of before?.metadata.ownerReferences ?? []) this.byOwner.delete(uid, entry);
        for (const { uid } of after?.metadata.ownerReferences ?? []) this.byOwner.add(uid, entry);
      }
      if (resource.kind !== 'Pod') return;
      if (before) this.count(before as Pod, -1);
      if (after) this.count(after as Pod, 1);
      const { nodeName } = (object as Pod).spec;
      if (nodeName) this.byNode[after ? 'add' : 'delete'](nodeName, entry);
    });
  }

  find(uid: string | undefined): Entry | undefined {
    return this.byUid.get(uid);
  }

  dependentsOf(owner: KubeObject): Entry[] {
    return this.byOwner.get(owner.metadata.uid);
  }

  controlledBy<T extends KubeObject>(owner: KubeObject, { kind }: Kind<T>): T[] {
    return this.dependentsOf(owner)
      .filter(({ resource, object }) => resource.kind === kind && controllerOf(object)?.uid === owner.metadata.uid)
      .map(({ object }) => object as T);
  }

  /** The active pods that an object controls. */
  podCounts({ metadata: { uid = '' } }: KubeObject): { active: number; ready: number } {
    return { active: this.activePods.get(uid) ?? 0, ready: this.readyPods.get(uid) ?? 0 };
  }

  private count(pod: Pod, amount: number): void {
    const uid = controllerOf(pod)?.uid;
    if (!uid || !isActive(pod)) return;
    increase(this.activePods, uid, amount);
    if (isReady(pod)) increase(this.readyPods, uid, amount);
  }

  podsOn(nodeName: string): Pod[] {
    return this.byNode.get(nodeName).map(({ object }) => object as Pod);
  }
}
