import { MINUTE_MS, SECOND_MS } from '../../shared/model/duration.ts';
import { observe, type SimulatedWorld, type Simulation, type SimulationResult } from '../simulate.ts';

export interface Scenario extends Omit<Simulation, 'seed'> {
  /** What the scenario shows, in one sentence. */
  description: string;
  /** A run to compare with. It goes first, with the same seed. */
  control?(world: SimulatedWorld): Promise<void>;
}

export async function play({ control, ...options }: Scenario, seed: number): Promise<SimulationResult> {
  const before = control && (await observe({ ...options, seed, run: control }));
  const result = await observe({ ...options, seed });
  return {
    ...result,
    violations: [...(before?.violations ?? []), ...result.violations],
    errors: [...(before?.errors ?? []), ...result.errors],
  };
}

/** Gives the seconds that it took. It gives up without an error, since settling then names what is stuck. */
export async function awaitAtMost(world: SimulatedWorld, minutes: number, isDone: () => boolean): Promise<number> {
  const startedAtMs = world.now();
  while (!isDone() && world.now() - startedAtMs < minutes * MINUTE_MS) await world.wait(2 * SECOND_MS);
  return (world.now() - startedAtMs) / SECOND_MS;
}

export async function everyPodReady(world: SimulatedWorld): Promise<number> {
  await world.wait('4s');
  return 4 + (await awaitAtMost(world, 30, () => world.readyPods().length === world.pods().length));
}
