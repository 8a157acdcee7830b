import { canonicalJson } from '../../shared/model/hash.ts';
import type { KubeObject } from '../../shared/model/kube.ts';
import type { Entry } from '../manifests/entries.ts';
import { isRecord } from '../manifests/scalars.ts';
import { Draft } from './draft.ts';
import { convertNodeClass } from './node-class.ts';
import { CLASS_REF, convertNodePool, KUBELET } from './node-pool.ts';
import { convertProvisioner } from './provisioner.ts';

const KEPT_METADATA = ['name', 'generateName', 'labels', 'annotations'];
/** These annotations describe the old object, and would be wrong on the new one. */
const OUTDATED_ANNOTATION =
  /^kubectl\.kubernetes\.io\/last-applied-configuration$|^karpenter\.[\w.]+\/.*-hash(-version)?$/;

/** The objects that differ from their source. One entry may become several, as a pool with an inline provider does. */
export function convertEntries(entries: Entry[]): Draft[] {
  const draftsOf = (...kinds: string[]): Draft[] =>
    entries
      .filter(({ object: { apiVersion = '', kind = '' } }) => /^karpenter\./.test(apiVersion) && kinds.includes(kind))
      .map((entry) => new Draft(entry));
  const pools = draftsOf('Provisioner', 'NodePool');
  const classes = draftsOf('AWSNodeTemplate', 'EC2NodeClass');
  for (const pool of pools) {
    if (pool.object.kind === 'Provisioner') convertProvisioner(pool);
    splitOffProvider(pool, classes);
    convertNodePool(pool);
  }
  classes.forEach(convertNodeClass);
  moveKubelets(pools, classes);

  const changed = [...pools, ...classes].filter(({ object, source }) => !isSame(object, source.object));
  changed.forEach(dropClusterFields);
  return changed;
}

function isSame(a: unknown, b: unknown): boolean {
  return canonicalJson(a ?? null) === canonicalJson(b ?? null);
}

function unusedName(wanted: string, classes: Draft[]): string {
  return classes.some((each) => each.get('metadata.name') === wanted) ? unusedName(`${wanted}-2`, classes) : wanted;
}

function splitOffProvider(pool: Draft, classes: Draft[]): void {
  if (pool.get(CLASS_REF) !== undefined) pool.drop('spec.provider', 'providerRef is set too');
  if (!isRecord(pool.get('spec.provider'))) return;
  const name = unusedName(String(pool.get('metadata.name') ?? 'default'), classes);
  const template = { apiVersion: '', kind: 'AWSNodeTemplate', metadata: { name }, spec: pool.take('spec.provider') };
  const draft = new Draft(pool.source, template);
  draft.movedFields.push({ from: '', to: 'nowhere' }, { from: 'spec.provider', to: 'spec' });
  classes.push(draft);
  pool.set(CLASS_REF, { name });
  pool.note('spec.provider', `is now the EC2NodeClass "${name}"`);
}

/** Kubelet settings now belong to the class, so pools that share a class and differ in them each need a copy of it. */
function moveKubelets(pools: Draft[], classes: Draft[]): void {
  const uses = pools.map((pool) => ({ pool, name: pool.get(`${CLASS_REF}.name`), kubelet: pool.take(KUBELET) }));
  for (const { pool, name, kubelet } of uses) {
    if (Object.keys(kubelet ?? {}).length === 0) continue;
    const field = pool.movedFields.find(({ to }) => to === KUBELET)?.from ?? KUBELET;
    const nodeClass = classes.findLast((each) => name !== undefined && each.get('metadata.name') === name);
    if (!nodeClass) {
      // Left in place, it fails the check, and cannot be lost by applying the result.
      pool.set(KUBELET, kubelet);
      pool.note(field, "belongs in the pool's class, which is not in the input; convert the two together");
      continue;
    }
    const isAgreed = uses.every((other) => other.name !== name || isSame(other.kubelet, kubelet));
    if (isAgreed && isSame(nodeClass.get('spec.kubelet') ?? kubelet, kubelet)) {
      nodeClass.set('spec.kubelet', kubelet);
      pool.note(field, `moved to the EC2NodeClass "${name}", where it applies to every pool of that class`);
      continue;
    }
    const copy = new Draft(nodeClass.source, nodeClass.object);
    const copyName = unusedName(`${name}-${pool.get('metadata.name')}`, classes);
    copy.movedFields.push(...nodeClass.movedFields);
    copy.set('metadata.name', copyName);
    copy.set('spec.kubelet', kubelet);
    classes.push(copy);
    pool.set(`${CLASS_REF}.name`, copyName);
    pool.note(field, `moved to "${copyName}", a copy of the EC2NodeClass "${name}", whose other users differ`);
  }
}

function dropClusterFields(draft: Draft): void {
  draft.take('status');
  const metadata = draft.fields('metadata');
  const annotations = draft.fields('metadata.annotations');
  for (const key of Object.keys(annotations))
    if (OUTDATED_ANNOTATION.test(key)) Reflect.deleteProperty(annotations, key);
  if (Object.keys(annotations).length === 0) draft.take('metadata.annotations');
  for (const key of Object.keys(metadata)) if (!KEPT_METADATA.includes(key)) Reflect.deleteProperty(metadata, key);
}

/** What the output holds in the place of each entry. */
export function resultsOf(entry: Entry, drafts: Draft[]): { object: KubeObject; movedFields: Draft['movedFields'] }[] {
  const own = drafts.filter(({ source }) => source === entry);
  const name = entry.object.metadata?.name;
  const isReplaced = own.some((draft) => draft.get('metadata.name') === name);
  return isReplaced ? own : [{ object: entry.object, movedFields: [] }, ...own];
}
