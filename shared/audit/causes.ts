// What keeps a node where it is, in the words of the guards that the planner obeys.
import { budgetRefusal } from '../guards/budgets.ts';
import { consolidatableAtMs } from '../guards/consolidate-after.ts';
import { doNotDisruptReason, optOutOf, unsafeToEvictReason } from '../guards/do-not-disrupt.ts';
import { MoveGuard, nodeRefusals } from '../guards/node.ts';
import { PdbTally } from '../guards/pdbs.ts';
import { MINUTE_MS } from '../model/duration.ts';
import { workloadOf } from '../model/workloads.ts';
import { isStatic } from '../provisioning/static-pools/replicas.ts';
import { type Candidate, candidateOf } from '../snapshot/candidates.ts';
import type { Machine, Snapshot } from '../snapshot/types.ts';
import { isTenant, type Unit } from './census.ts';
import { IN_FLIGHT_MS, isInFlight } from './compare.ts';
import type { Cause } from './types.ts';

/** Consolidation looks each minute, and its proposal takes a moment more to become a move. */
const NOTICED_WITHIN_MS = 3 * MINUTE_MS;

/** The refusals that no wait ends: only a change to the pod or its pool does. */
const LASTING = /tolerates the taint|takes as long to stop|has resource claims/;

export class CauseFinder {
  private readonly machines: Map<object | undefined, Machine>;
  private readonly pdbs: PdbTally;
  private readonly guards: Record<'Empty' | 'Underutilized', MoveGuard>;
  private readonly busyPools: Set<string | undefined>;

  constructor(private readonly snapshot: Snapshot) {
    this.machines = new Map(snapshot.machines.map((machine) => [machine.claim ?? machine.node, machine]));
    this.pdbs = new PdbTally(snapshot, snapshot.machines);
    this.guards = { Empty: new MoveGuard(snapshot, 'Empty'), Underutilized: new MoveGuard(snapshot, 'Underutilized') };
    const moves = snapshot.ledger.moves.filter(({ startedAtMs }) => snapshot.nowMs - startedAtMs < IN_FLIGHT_MS);
    const moving = new Set(moves.filter(({ savingsPerHour }) => savingsPerHour > 0).flatMap(({ claims }) => claims));
    this.busyPools = new Set(
      snapshot.machines.filter(({ claim }) => moving.has(claim?.metadata.name ?? '')).map(({ poolName }) => poolName),
    );
  }

  candidateOf(unit: Unit): Candidate | undefined {
    const machine = this.machines.get(unit.claim ?? unit.node);
    return machine && candidateOf(this.snapshot, machine);
  }

  /** Of several, the one that will last longest. Undefined when nothing holds it, or only a fault does. */
  on(unit: Unit): Cause | undefined {
    if (isInFlight(unit, this.snapshot.nowMs))
      return { cause: 'in-flight', subject: unit.group, detail: 'it is starting or leaving' };
    const machine = this.machines.get(unit.claim ?? unit.node);
    if (!machine?.node) return undefined;
    const candidate = unit.leavingSinceMs === undefined && machine.phase !== 'booting' && this.candidateOf(unit);
    return this.optOut(machine) ?? this.pdb(machine) ?? (candidate ? this.byPool(unit, candidate) : undefined);
  }

  private optOut({ name, node, claim, pods }: Machine): Cause | undefined {
    const { nowMs } = this.snapshot;
    const cause = 'do-not-disrupt';
    const own = [node, claim]
      .map((each) => each && optOutOf(each, each.metadata.creationTimestamp, nowMs))
      .find(Boolean);
    if (own) return { cause, subject: `Node ${name}`, detail: `it has ${own}` };
    for (const pod of pods) {
      const detail = doNotDisruptReason(pod, nowMs) ?? unsafeToEvictReason(pod);
      if (detail) return { cause, subject: workloadOf(pod), detail };
    }
    return undefined;
  }

  private pdb(machine: Machine): Cause | undefined {
    const detail = this.pdbs.refusal(machine);
    return detail ? { cause: 'pdb', subject: pdbNamedIn(detail), detail } : undefined;
  }

  private byPool(unit: Unit, candidate: Candidate): Cause | undefined {
    const { snapshot } = this;
    const { pool, machine } = candidate;
    const reason = unit.pods.some(isTenant) ? 'Underutilized' : 'Empty';
    const { consolidationPolicy, consolidateAfter } = pool.object.spec.disruption ?? {};
    const isOff = consolidateAfter === 'Never' || (consolidationPolicy === 'WhenEmpty' && reason !== 'Empty');
    const isNews = consolidatableAtMs(machine, pool, snapshot.nowMs) + NOTICED_WITHIN_MS > snapshot.nowMs;
    const refusals = nodeRefusals(snapshot, candidate, reason);
    const [refusal] = refusals;
    const holds: [Cause['cause'], string | false | undefined][] = [
      ['policy', snapshot.policy.mode === 'observe' && 'Dovetail only observes'],
      ['policy', (isOff || isStatic(pool)) && refusal],
      ['policy', refusals.find((text) => LASTING.test(text))],
      ['budget', budgetRefusal(snapshot, pool, reason, 1)],
      ['waiting', refusal ?? this.guards[reason].refusal(candidate)],
      ['waiting', reason !== 'Empty' && pool.problems[0] && `NodePool ${pool.name} cannot launch: ${pool.problems[0]}`],
      ['in-flight', isNews && 'its pods have only just changed'],
      ['in-flight', this.busyPools.has(pool.name) && 'its pool is being consolidated'],
    ];
    const [cause, detail] = holds.find(([, text]) => text) ?? [];
    return cause && detail ? { cause, subject: pool.name, detail } : undefined;
  }
}

export function pdbNamedIn(refusal: string): string {
  return /PDBs?,? ([^\s,]+)/.exec(refusal)?.[1] ?? refusal;
}
