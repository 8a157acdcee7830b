// Runs the scheduling benchmark of Karpenter itself. `binary` is that Go test, compiled outside this repository.
import { execFileSync } from 'node:child_process';

/** One `Solve` in a fresh process: a second one would find the first one's nodes. Its set-up is outside its timer. */
export function runPeer(binary, pods) {
  const flags = ['-test.run=^$', `-test.bench=^BenchmarkScheduling${pods}$`, '-test.benchtime=1x', '-test.timeout=0'];
  // Node cannot read a child's CPU time, but the shell's `times` ends with it.
  const script = '"$0" "$@" && times';
  const output = execFileSync('sh', ['-c', script, binary, ...flags], { encoding: 'utf8' });
  const figure = (unit) => {
    const found = output.match(new RegExp(`([\\d.]+) ${unit}(\\s|$)`));
    if (!found)
      throw new Error(`${binary} reported no "${unit}"; is it the test binary of the scheduling package?\n${output}`);
    return Number(found[1]);
  };
  const times = [
    ...output
      .trim()
      .split('\n')
      .at(-1)
      .matchAll(/(\d+)m([\d.]+)s/g),
  ];
  return {
    wall: figure('ns/op') / 1e9,
    cpu: times.reduce((sum, [, minutes, seconds]) => sum + 60 * Number(minutes) + Number(seconds), 0),
    placed: figure('pods'),
    nodes: figure('nodes'),
  };
}
