import type { OfferingRef } from './catalog.ts';
import type { Move } from './move.ts';
import type { NodeClaim } from './node-claim.ts';
import type { Resources } from './resources.ts';

/** An offering that EC2 could not supply, or is taking back. */
export interface UnavailableOffering extends OfferingRef {
  untilMs: number;
}

/** Something that failed, and is left alone for a while. */
export interface Backoff {
  failures: number;
  untilMs: number;
  cause: string;
}

/** A workload whose pods a move has evicted. */
export interface Moved {
  /** Its pods made since then are successors. */
  sinceMs: number;
  untilMs: number;
  /** The pool whose drift rollout waits for those successors to be Ready. */
  rollout?: string;
}

/** What a pool remembers in order to tell a load that swings from one that has gone. */
export interface LoadHistory {
  /** Its last purchase for pending pods, with hashes of their workloads. */
  boughtAtMs: number;
  boughtFor: string[];
  /** When it last gave up a node, if that was after the purchase. */
  shrankAtMs?: number;
  /** Set while the load swings. */
  swing?: { peak: Resources; peakAtMs: number; troughAtMs: number; memoryMs: number };
}

/** The trial of one change to a pool, on its first node. */
export interface Soak {
  /** A hash of what the pool asks of its nodes. */
  revision: string;
  /** The annotation's value. Another value resumes a soak that has halted. */
  duration: string;
  /** Hashes of the workloads that were Ready on the nodes that went first, and when the first of those went. */
  workloads: string[];
  sinceMs: number;
  /** The move in flight, and how many before it were rolled back in a row. */
  move?: string;
  rollbacks: number;
  /** When the first node was seen to have gone. */
  movedAtMs?: number;
  healthySinceMs?: number;
  /** The cause. */
  halted?: string;
  hasPassed?: boolean;
}

/** The state that belongs to no single object. It lives in one ConfigMap. */
export interface Ledger {
  version: 1;
  /** Rises with every commit of a plan. A planner that read an older epoch may not commit. */
  epoch: number;
  /** A mark of the commit that set the epoch. */
  writer?: string;
  /** Claims that a plan has committed to, and that may not exist yet. The next planner finishes the job. */
  intents: NodeClaim[];
  /** By name: the claims lately made from intents. Another of that name is the echo of a planner that had stalled. */
  created: Record<string, { uid: string; atMs: number }>;
  /** When each of EC2's two buckets for launches will be full again. */
  launchPace: { requests: number; instances: number };
  /** Voluntary disruptions in flight. Each holds its share of the budgets until it is struck out. */
  moves: Move[];
  /** Claims that a plan has chosen to delete, as their static pools were scaled down. The next planner chooses no others. */
  surplus?: string[];
  /** By claim name: until when a node is not consolidated, as it bought back headroom that a consolidation had taken. */
  refills?: Record<string, number>;
  shunned: UnavailableOffering[];
  /** Memory capacity in bytes as a node reported it, by instance type. */
  learnedMemory: Record<string, number>;
  /** By pool name: launches that failed for a reason other than capacity. */
  poolBackoffs: Record<string, Backoff>;
  /** By claim name: its last move, which was rolled back. */
  moveBackoffs: Record<string, Backoff & { move: string }>;
  /** By a hash of the workload's name. */
  moved: Record<string, Moved>;
  /** By pool name. */
  rhythms: Record<string, LoadHistory>;
  /** By pool name. */
  soaks?: Record<string, Soak>;
  /** By instance ID: when it was first seen without a claim. */
  orphanSightings: Record<string, number>;
}

export const EMPTY_LEDGER: Ledger = {
  version: 1,
  epoch: 0,
  intents: [],
  created: {},
  launchPace: { requests: 0, instances: 0 },
  moves: [],
  shunned: [],
  learnedMemory: {},
  poolBackoffs: {},
  moveBackoffs: {},
  moved: {},
  rhythms: {},
  orphanSightings: {},
};
