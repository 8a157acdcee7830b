// Crashes a function at each distinct write of a fleet's lifecycle, instead of at random writes.
import type { Call } from '../stack/calls.ts';
import { isObject } from '../stack/template.ts';
import type { Scenario } from './scenario.ts';
import { FEW_TYPES, runLifecycle } from './seeded-faults.ts';

/** This depth tells one annotation, label or status field from another. */
const FIELD_DEPTH = 3;

/** Tells writes apart by who makes them and what they touch, whatever the object. */
function writeKindOf({ functionName, operation, input, service }: Call): string {
  const conditions = (input as { status?: { conditions?: { type: string; status: string }[] } } | undefined)?.status
    ?.conditions;
  const touched = service === 'kube' && operation.startsWith('patch') ? fieldsOf(input, FIELD_DEPTH) : [];
  const last = conditions?.at(-1);
  return [functionName, operation, ...touched, ...(last ? [`${last.type}=${last.status}`] : [])].join(' ');
}

function fieldsOf(value: unknown, depth: number): string[] {
  if (depth === 0 || !isObject(value) || Array.isArray(value)) return [];
  return Object.entries(value)
    .filter(([key]) => key !== 'resourceVersion')
    .flatMap(([key, child]) => {
      const below = /^(metadata|annotations|spec)$/.test(key) ? fieldsOf(child, depth - 1) : [];
      return below.length > 0 ? below : [key];
    });
}

/** Crashes at the first write of every kind that `isChosen` accepts, and adds the kind to `crashed`. */
export function crashPoints(
  fault: 'crashBefore' | 'crashAfter',
  crashed: Set<string>,
  isChosen: (kind: string) => boolean = () => true,
): Scenario {
  return {
    description: `A fleet's lifecycle, with a ${fault} at the first write of each kind.`,
    instanceTypes: FEW_TYPES,
    run(world): Promise<void> {
      const isFirst = (call: Call): boolean => {
        const kind = call.isWrite ? writeKindOf(call) : undefined;
        if (!kind || crashed.has(kind) || !isChosen(kind)) return false;
        crashed.add(kind);
        return true;
      };
      world.faults.inject(fault, isFirst, Infinity);
      return runLifecycle(world);
    },
  };
}
