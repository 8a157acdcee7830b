import { keyOf } from '../../shared/model/pods.ts';
import { buffersOf } from '../../shared/provisioning/buffers/pods.ts';
import type { Snapshot } from '../../shared/snapshot/types.ts';
import { didYouMean } from '../../shared/validation/suggest.ts';
import { InputError } from '../errors.ts';
import { explainBuffer } from '../explain/buffer.ts';
import { type Answer, type Explanation, renderExplanation } from '../explain/explanation.ts';
import { explainNode } from '../explain/node.ts';
import { explainPod } from '../explain/pod.ts';
import { type OnStep, withProgress } from '../plan/progress.ts';
import { regionWarnings } from '../plan/region.ts';
import { readSource, type SourceOptions, snapshotOf } from '../plan/source.ts';
import { printResult } from '../terminal.ts';

const OBJECT = /^(?:(pods?|capacitybuffers?|cb)\/(?:([^/]+)\/)?([^/]+)|nodes?\/([^/]+))$/i;

export async function runExplain(
  object: string,
  options: SourceOptions & { output: 'table' | 'json' },
): Promise<number> {
  const explanation = await withProgress((onStep) => explain(object, options, onStep));
  printResult(explanation, options, renderExplanation);
  return 0;
}

export async function explain(object: string, options: SourceOptions, onStep?: OnStep): Promise<Explanation> {
  const [, kind = '', namespace = 'default', name, node] = OBJECT.exec(object) ?? [];
  if (!name && !node)
    throw new InputError('Name what to explain, as pod/NAMESPACE/NAME, node/NAME or capacitybuffer/NAMESPACE/NAME');
  const source = await readSource(options, onStep);
  const snapshot = snapshotOf(source);
  onStep?.('Planning');
  const key = `${namespace}/${name}`;
  const [noun, about] = /^p/i.test(kind) ? ['pod', aboutPod] : ['capacitybuffer', aboutBuffer];
  return {
    object: node ? `node/${node}` : `${noun}/${key}`,
    ...(node ? aboutNode(snapshot, node) : about(snapshot, key)),
    warnings: [...source.warnings, ...regionWarnings(snapshot.catalog)],
  };
}

function aboutPod(snapshot: Snapshot, key: string): Answer {
  const { pods } = snapshot.objects;
  const pod = pods.find((each) => keyOf(each) === key);
  if (!pod)
    throw new InputError(
      `There is no unfinished pod "${key}"${didYouMean(key, pods.map(keyOf)) || '; write it as pod/NAMESPACE/NAME'}`,
    );
  return explainPod(snapshot, pod);
}

function aboutBuffer(snapshot: Snapshot, key: string): Answer {
  const buffers = buffersOf(snapshot);
  const buffer = buffers.find((each) => each.key === key);
  const keys = buffers.map((each) => each.key);
  if (!buffer)
    throw new InputError(
      `There is no CapacityBuffer "${key}"${didYouMean(key, keys) || '; `kubectl get cb -A` lists them'}`,
    );
  return explainBuffer(snapshot, buffer);
}

function aboutNode(snapshot: Snapshot, name: string): Answer {
  const { machines } = snapshot;
  const machine = machines.find((each) => each.name === name || each.claim?.metadata.name === name);
  const names = machines.map((each) => each.name);
  if (!machine)
    throw new InputError(
      `There is no node or NodeClaim "${name}"${didYouMean(name, names) || '; `kubectl get nodes` lists them'}`,
    );
  return explainNode(snapshot, machine);
}
