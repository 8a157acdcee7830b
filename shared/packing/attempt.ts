import { remember } from '../model/cache.ts';
import type { Pod } from '../model/kube.ts';
import { isWide } from '../scheduling/binding.ts';
import type { NodeInfo } from '../scheduling/node-info.ts';
import type { Snapshot } from '../snapshot/types.ts';
import { Allowance } from './allowance.ts';
import { Board, type Cohort, placeAll } from './board.ts';
import { type Buyer, buy, topUp } from './buy.ts';
import { type Group, requiredStage, type Stage } from './groups.ts';
import type { Draft, Share } from './lots.ts';
import { Lotter } from './lotter.ts';
import type { Market } from './market.ts';
import { SpreadGuard } from './spread-guard.ts';
import type { PackOptions } from './types.ts';

/** A round that a limit cuts short is followed by one that tries other domains, and then by ones without preferences. */
const ROUNDS_WITH_PREFERENCES = 2;
const MAX_ROUNDS = 4;

export interface Task {
  snapshot: Snapshot;
  options: PackOptions;
  groups: readonly Group[];
  /** Made on first use, as free room is often enough. */
  market: () => Market;
}

/** What earlier attempts found out. */
export interface Lessons {
  /** Nodes whose domains must be counted from the start. */
  coming: NodeInfo[];
  /** How many of a group's pods the limits have room for. */
  quotas: Map<Group, number>;
  /** The limits leave no room for preferences. */
  dropsPreferences: boolean;
}

/** One pass over the demand: seats, then free room, then launches. */
export class Attempt {
  readonly board: Board;
  readonly allowance: Allowance;
  drafts: Draft[] = [];
  buyer?: Buyer;
  /** The groups that lost pods to a limit after their domains had been chosen. */
  readonly cutShort = new Set<Group>();
  /** Of those, the ones left with a spread that holds only because some domain got no node at all. */
  readonly lopsided = new Set<Group>();
  private readonly task: Task;
  private readonly quotas: Map<Group, number>;

  constructor(task: Task, lessons: Lessons) {
    this.task = task;
    this.quotas = new Map(lessons.quotas);
    this.board = new Board(task.snapshot, task.groups, task.options, lessons.coming);
    this.allowance = new Allowance(task.snapshot);
    let waiting = this.useFreeRoom(this.board.unseated);
    if (lessons.dropsPreferences) waiting = waiting.map(({ stage, pods }) => ({ stage: requiredStage(stage), pods }));
    if (task.options.noLaunches) this.relaxWithoutLaunching(waiting);
    else {
      this.launchEvenly(waiting);
      this.launchTheRest(waiting);
    }
  }

  private launchEvenly(cohorts: readonly Cohort[]): void {
    let waiting = cohorts;
    for (let round = 1; round <= MAX_ROUNDS && waiting.length > 0; round++) {
      waiting = this.launch(waiting, round);
      for (const group of this.cutShort) if (this.isLopsided(group)) this.lopsided.add(group);
    }
  }

  /** What the limits have left may still serve pods that were cut or held back, or that those had stood in the way of. */
  private launchTheRest(cohorts: readonly Cohort[]): void {
    if (this.cutShort.size + this.quotas.size === 0) return;
    this.quotas.clear();
    const { steps } = this.board;
    for (let round = 1, before = -1; round <= MAX_ROUNDS && steps.size > before; round++) {
      before = steps.size;
      const waiting = cohorts
        .map(({ stage, pods }) => ({ stage: requiredStage(stage), pods: pods.filter((pod) => !steps.has(pod)) }))
        .filter(({ pods }) => pods.length > 0);
      this.launch(waiting, MAX_ROUNDS);
    }
  }

  /** The scheduler gives a pending pod any room that it fits, preferred or not, so no node is bought for it. */
  private useFreeRoom(cohorts: readonly Cohort[]): Cohort[] {
    const place = (pod: Pod, stage: Stage): boolean => this.board.placeInFreeRoom(pod, stage, true);
    return placeAll(cohorts, (pod, stage) =>
      stage.group.isMoving ? place(pod, stage) : stage.group.stages.some((each) => place(pod, each)),
    );
  }

  /** A running pod keeps the preferences that a launch would have met. Otherwise consolidation would undo launches. */
  private relaxWithoutLaunching(cohorts: readonly Cohort[]): void {
    let waiting = cohorts.filter(({ stage }) => stage.relaxed && stage.group.isMoving);
    if (waiting.length === 0) return;
    const lotter = this.newLotter();
    while (waiting.length > 0) {
      const hopeless = waiting.filter(({ stage }) => !lotter.couldLaunch(stage, this.board.checkOf(stage)));
      waiting = placeAll(relax(hopeless), (pod, stage) => this.board.placeInFreeRoom(pod, stage, true));
    }
  }

  /** Returns the pods that are worth another round. */
  private launch(cohorts: readonly Cohort[], round: number): Cohort[] {
    const lotter = this.newLotter();
    this.assign(cohorts, lotter);
    const lots = lotter.filled;
    if (lots.length === 0) return [];

    const { snapshot, options } = this.task;
    const market = this.task.market();
    const guard = new SpreadGuard(this.board.awaitingNodes(), market, this.board.topology);
    const { minValues } = snapshot.policy;
    this.buyer = { market, guard, minValues, allowance: this.allowance, effort: options.effort ?? 1 };
    const purchase = buy(lots, this.buyer);
    const { left } = topUp({ drafts: this.drafts, left: purchase.left }, market);
    this.drafts = this.drafts.concat(purchase.drafts);
    return this.takeBack(left, round < ROUNDS_WITH_PREFERENCES);
  }

  private assign(cohorts: readonly Cohort[], lotter: Lotter): void {
    const { board, quotas } = this;
    const placeInLot = (pod: Pod, stage: Stage): boolean => {
      const quota = quotas.get(stage.group) ?? Infinity;
      const lot = quota > 0 ? lotter.add(pod, stage, board.checkOf(stage)) : undefined;
      if (!lot) return false;
      if (quota < Infinity) quotas.set(stage.group, quota - 1);
      board.topology.expectsEmptyHost = true;
      board.step(pod, stage, lot.site);
      return true;
    };
    const place = (pod: Pod, stage: Stage): boolean => {
      const isPlaced = board.placeInFreeRoom(pod, stage, false) || placeInLot(pod, stage);
      if (isPlaced) lotter.countPlaced(stage.group);
      return isPlaced;
    };
    for (let waiting = this.countedFirst(lotter.lineUp(cohorts)); waiting.length > 0; waiting = relax(waiting)) {
      for (const { stage } of waiting) lotter.expectDomains(stage);
      waiting = placeAll(waiting, place);
      const isLastChance = waiting.length > 0 && waiting.every(({ stage }) => !stage.relaxed);
      if (isLastChance && board.topology.dropExpectedDomains()) waiting = placeAll(waiting, place);
      if (isLastChance) return;
    }
  }

  /** A spread that counts only other pods must hold once they are all bound, since nothing makes them wait. */
  private countedFirst(cohorts: readonly Cohort[]): Cohort[] {
    const countsOthers = ({ stage: { group } }: Cohort): boolean =>
      group.profile.required.spreads.some(({ selector }) => !this.board.topology.selects(selector, group.pod));
    return [...cohorts.filter((cohort) => !countsOthers(cohort)), ...cohorts.filter(countsOthers)];
  }

  private takeBack(shares: readonly Share[], keepsPreferences: boolean): Cohort[] {
    const again = new Map<Stage, Pod[]>();
    for (const { lot, units } of shares)
      for (const [at, stage] of lot.members.entries())
        for (const pod of units.flatMap((unit) => unit[at] ?? [])) {
          this.board.undoStep(pod, stage, lot.site);
          this.cutShort.add(stage.group);
          if (!lot.isPinned && !stage.relaxed && lot.members.length === 1) continue;
          remember(again, keepsPreferences ? stage : requiredStage(stage), () => []).push(pod);
        }
    return [...again].map(([stage, pods]) => ({ stage, pods }));
  }

  private isLopsided({ profile }: Group): boolean {
    return profile.required.spreads.filter(isWide).some((spread) => {
      const tally = this.board.topology.spreadOf(spread);
      return Math.max(...tally.counts.values()) - tally.least(spread.minDomains) > spread.maxSkew;
    });
  }

  private newLotter(): Lotter {
    return new Lotter(this.task.groups, this.task.market(), this.board.topology, this.allowance);
  }
}

/** Drops each cohort's lightest preference. While any can, those with none wait, since they may need its pods. */
function relax(cohorts: readonly Cohort[]): Cohort[] {
  if (!cohorts.some(({ stage }) => stage.relaxed)) return [];
  return cohorts.map(({ stage, pods }) => ({ stage: stage.relaxed ?? stage, pods }));
}
