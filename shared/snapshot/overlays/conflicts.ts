// Which overlays are in force. One that is invalid, or that conflicts anywhere, applies nowhere.
import { currentLabelName, WELL_KNOWN_LABELS } from '../../catalog/labels.ts';
import { sizeTypes } from '../../catalog/sizing.ts';
import { withTenancy } from '../../launch/tenancy.ts';
import { remember } from '../../model/cache.ts';
import type { SizedOffering, SizedType } from '../../model/catalog.ts';
import { compareText } from '../../model/hash.ts';
import type { NodeOverlay } from '../../model/karpenter.ts';
import type { Labels, Requirement } from '../../model/kube.ts';
import { LABEL } from '../../model/names.ts';
import { isDeleting } from '../../model/pods.ts';
import type { Finding } from '../../validation/finding.ts';
import { checkNodeClass } from '../../validation/node-class.ts';
import { checkNodeOverlay } from '../../validation/node-overlay.ts';
import { checkNodePool } from '../../validation/node-pool.ts';
import type { Sources } from '../types.ts';
import { isPriceable, type Overlay, parseOverlay } from './overlay.ts';
import { matchingOfferings, overlaysForPool } from './types.ts';

export interface Ruling {
  /** Heaviest first. */
  inForce: readonly Overlay[];
  /** By overlay: what it clashes with. */
  conflicts: ReadonlyMap<string, string>;
  /** By overlay in force: how many of the instance types that pools allow it applies to. */
  typeCounts: ReadonlyMap<string, number>;
  /** By valid pool: the labels that its nodes have whatever their type. */
  poolLabels: ReadonlyMap<string, Labels>;
}

/** What a pool's class can boot, before the pool's requirements narrow it. */
interface Range {
  pool: string;
  labels: Labels;
  types: readonly SizedType[];
  /** The pool's own, on labels that offerings have. */
  requirements: Requirement[];
}

export type RulingSources = Pick<Sources, 'objects' | 'catalog' | 'ledger' | 'cache'>;

const NO_OVERLAYS: Ruling = { inForce: [], conflicts: new Map(), typeCounts: new Map(), poolLabels: new Map() };

export function rulingOf(sources: RulingSources): Ruling {
  const { objects, catalog, ledger, cache } = sources;
  if (objects.nodeOverlays.length === 0) return NO_OVERLAYS;
  return cache.getWhile(
    rulingOf,
    objects.nodeOverlays,
    [objects.nodePools, objects.nodeClasses, catalog, ledger.learnedMemory],
    () => {
      const overlays = inOrder(objects.nodeOverlays);
      const ranges = rangesOf(sources);
      // Each pass reads the overlays and pools anew, so they are compared as text.
      const text = JSON.stringify([overlays, ranges.map(({ labels, requirements }) => [labels, requirements])]);
      return cache.getWhile(rule, catalog, [text, ...ranges.map(({ types }) => types)], () => rule(overlays, ranges));
    },
  );
}

function hasError(findings: readonly Finding[]): boolean {
  return findings.some(({ severity }) => severity === 'error');
}

/** At one weight the later name goes first, as in Karpenter's code, so that a switch keeps the same ones in force. */
function inOrder(objects: readonly NodeOverlay[]): Overlay[] {
  return objects
    .filter((object) => !isDeleting(object) && !hasError(checkNodeOverlay(object)))
    .map(parseOverlay)
    .sort((a, b) => b.weight - a.weight || compareText(b.name, a.name));
}

const NO_TYPES: readonly SizedType[] = [];

function rangesOf({ objects, catalog, ledger, cache }: RulingSources): Range[] {
  return objects.nodePools
    .filter((pool) => !hasError(checkNodePool(pool)))
    .map(({ metadata: { name: pool }, spec: { template } }): Range => {
      const { name } = template.spec.nodeClassRef;
      const labels: Labels = { ...template.metadata?.labels, [LABEL.nodePool]: pool, [LABEL.nodeClass]: name };
      const nodeClass = objects.nodeClasses.find(({ metadata }) => metadata.name === name);
      if (!nodeClass || hasError(checkNodeClass(nodeClass))) return { pool, labels, types: NO_TYPES, requirements: [] };
      const wanted = [
        ...(template.spec.requirements ?? []),
        ...Object.entries(labels).map(([key, value]): Requirement => ({ key, operator: 'In', values: [value] })),
      ];
      const requirements = wanted
        .map((each) => ({ ...each, key: currentLabelName(each.key) }))
        .filter(({ key }) => WELL_KNOWN_LABELS.has(key));
      const types = withTenancy(sizeTypes(catalog, nodeClass, ledger.learnedMemory, cache), wanted, cache);
      return { pool, labels, types, requirements };
    })
    .sort((a, b) => compareText(a.pool, b.pool));
}

interface Match {
  pool: string;
  type: SizedType;
  offerings: SizedOffering[];
}

function rule(overlays: readonly Overlay[], ranges: readonly Range[]): Ruling {
  const inForce: Overlay[] = [];
  const conflicts = new Map<string, string>();
  const typeCounts = new Map<string, number>();
  // By pool and type, the overlays in force at the weight that is being judged.
  const peers = new Map<string, { overlay: Overlay; offerings: SizedOffering[] }[]>();
  const peersOn = ({ pool, type }: Match): NonNullable<ReturnType<typeof peers.get>> =>
    remember(peers, `${pool}/${type.name}`, () => []);

  for (const overlay of overlays) {
    if (overlay.weight !== inForce.at(-1)?.weight) peers.clear();
    const matches = ranges.flatMap((range) => matchesIn(range, overlay));
    const [conflict] = matches.flatMap((match) =>
      peersOn(match).flatMap((peer) => clash(overlay, match, peer.overlay, peer.offerings) ?? []),
    );
    if (conflict) {
      conflicts.set(overlay.name, conflict);
      continue;
    }
    inForce.push(overlay);
    const allowed = ranges.flatMap((range) =>
      matchesIn(range, { ...overlay, requirements: [...overlay.requirements, ...range.requirements] }),
    );
    typeCounts.set(overlay.name, new Set(allowed.map(({ type }) => type.name)).size);
    for (const match of matches) peersOn(match).push({ overlay, offerings: match.offerings });
  }
  return { inForce, conflicts, typeCounts, poolLabels: new Map(ranges.map(({ pool, labels }) => [pool, labels])) };
}

function matchesIn({ pool, labels, types }: Range, overlay: Overlay): Match[] {
  return overlaysForPool([overlay], labels).flatMap((own) =>
    types.flatMap((type) => {
      const offerings = matchingOfferings(type, own);
      return offerings.length > 0 ? { pool, type, offerings } : [];
    }),
  );
}

function clash(overlay: Overlay, match: Match, peer: Overlay, peerOfferings: SizedOffering[]): string | undefined {
  const isPricedTwice =
    overlay.price &&
    peer.price &&
    match.offerings.some((offering) => isPriceable(offering.capacityType) && peerOfferings.includes(offering));
  const what = isPricedTwice
    ? 'price'
    : Object.keys(overlay.capacity).find((name) => Object.hasOwn(peer.capacity, name));
  return (
    what &&
    `NodeOverlay "${peer.name}" has the same weight, and also sets the ${what} of ${match.type.name} in NodePool ` +
      `"${match.pool}"; give one of them a higher weight, or narrow their requirements`
  );
}
