import type { Clock } from '../../functions/ports.ts';

export interface TimelineEntry {
  /** Since the timeline began. */
  seconds: number;
  /** Who or what it is about, in a word. */
  topic: string;
  text: string;
}

export class Timeline {
  entries: TimelineEntry[] = [];
  private startedAtMs: number;

  constructor(
    private readonly clock: Clock,
    private readonly onEntry?: (entry: TimelineEntry) => void,
  ) {
    this.startedAtMs = clock.now();
  }

  /** Counts from now. What came before keeps its place, at negative times. */
  restart(): void {
    const shift = this.seconds();
    this.entries = this.entries.map((entry) => ({ ...entry, seconds: entry.seconds - shift }));
    this.startedAtMs = this.clock.now();
  }

  seconds(): number {
    return Math.floor((this.clock.now() - this.startedAtMs) / 1000);
  }

  add(topic: string, text: string): void {
    const entry = { seconds: this.seconds(), topic, text };
    this.entries.push(entry);
    this.onEntry?.(entry);
  }
}

export function formatEntry({ seconds, topic, text }: TimelineEntry): string {
  const whole = Math.abs(seconds);
  const [minutes, rest] = [Math.floor(whole / 60) % 60, whole % 60].map((part) => String(part).padStart(2, '0'));
  const time = `${seconds < 0 ? '-' : ''}${Math.floor(whole / 3600)}:${minutes}:${rest}`;
  return `${time.padStart(8)}  ${topic.padEnd(9)}  ${text}`;
}
