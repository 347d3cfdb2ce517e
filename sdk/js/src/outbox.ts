import { later, now, type RequestError, STALL_RECHECK, stalled, until, warn } from "./transport.js";
import type { Delivery, Options } from "./types.js";

export const REQUEST_TIMEOUT = 5000;
const FIRST_RETRY = 200;
const LONGEST_RETRY = 30_000;

type Send<Item> = (batch: Item[], deadline: number) => Promise<{ rejected?: { error: string }[] }>;

/** A bounded queue, delivered in batches with retries. Items stay until they are acknowledged. */
export class Outbox<Item> implements Delivery {
  delivered = 0;
  dropped = 0;
  pending = 0;
  private queue: Item[] = [];
  private batches: Item[][] = [];
  private readonly sending = new Map<Item[], Promise<boolean>>();
  private readonly unreported = new Map<string, number>();
  private timer?: ReturnType<typeof setTimeout>;
  private failures = 0;
  private notBefore = 0;
  private lastError = "time ran out";

  constructor(
    private readonly noun: string,
    private readonly send: Send<Item>,
    private readonly options: Required<Options>,
    private readonly batchSize: number,
    /** Called on becoming empty, or no longer so. */
    private readonly onChange: () => void,
  ) {}

  /** Queues the item if there is room. */
  offer(item: Item): boolean {
    if (this.pending >= this.options.maxQueue) return false;
    if (!this.pending++) this.onChange();
    if (this.queue.push(item) === this.batchSize && !this.failures) this.schedule(0);
    else if (!this.timer) this.schedule(this.options.flushInterval);
    return true;
  }

  put(item: Item): void {
    if (!this.offer(item)) this.drop("the queue is full");
  }

  /** Counts a loss. It is reported shortly, so a flood of drops is one message. */
  drop(reason: string, count = 1): void {
    if (!this.unreported.size) queueMicrotask(() => this.report());
    this.dropped += count;
    this.unreported.set(reason, (this.unreported.get(reason) ?? 0) + count);
  }

  /** Sends what is queued now, retrying until the deadline. True if it has all gone. */
  async flush(deadline: number): Promise<boolean> {
    const goal = this.delivered + this.dropped + this.pending;
    let wait = FIRST_RETRY / 2;
    while (this.pending && this.delivered + this.dropped < goal) {
      if (now() >= deadline) return false;
      const sent = now() >= this.notBefore && (await until(deadline, this.sendNext(deadline)));
      if (!sent) {
        await until(Math.min(deadline, now() + wait), new Promise(() => {}));
        wait = Math.min(2 * wait, 1000);
      }
    }
    return true;
  }

  /** Starts every request at once, for a page that will not live to see a reply. */
  sendAll(): void {
    while (this.queue.length) this.cut();
    for (const batch of this.batches) void this.attempt(batch, now() + REQUEST_TIMEOUT);
  }

  /** Gives up on what is left, and says so. */
  abandon(): void {
    if (this.pending) this.drop(`unsent at exit: ${this.lastError}`, this.pending);
    this.pending = 0;
    this.queue = [];
    this.batches = [];
    this.onChange();
    this.report();
  }

  private schedule(wait: number): void {
    clearTimeout(this.timer);
    this.timer = later(async () => {
      if (stalled()) return this.schedule(STALL_RECHECK);
      const timer = this.timer;
      let sent;
      do sent = await this.sendNext(now() + REQUEST_TIMEOUT);
      while (sent && (this.batches.length || this.queue.length >= this.batchSize));
      if (this.timer !== timer) return;
      this.timer = undefined;
      const backoff = Math.min(FIRST_RETRY * 2 ** this.failures, LONGEST_RETRY);
      const retry = Math.max(backoff * (0.5 + Math.random() / 2), this.notBefore - now());
      if (this.pending) this.schedule(sent ? this.options.flushInterval : retry);
    }, wait);
  }

  private cut(): void {
    this.batches.push(this.queue.splice(0, this.batchSize));
  }

  private async sendNext(deadline: number): Promise<boolean> {
    if (!this.pending) return false;
    if (!this.batches.length) this.cut();
    return this.attempt(this.batches[0], deadline);
  }

  /** False if the batch must be tried again later. */
  private attempt(batch: Item[], deadline: number): Promise<boolean> {
    let outcome = this.sending.get(batch);
    if (!outcome) {
      outcome = this.send(batch, deadline)
        .then(
          ({ rejected = [] }) => {
            const losses = rejected.map(({ error }) => `the server refused: ${error}`);
            return this.settle(batch, losses);
          },
          (error) => this.failed(batch, error),
        )
        .finally(() => this.sending.delete(batch));
      this.sending.set(batch, outcome);
    }
    return outcome;
  }

  private failed(batch: Item[], error: RequestError): boolean {
    const half = batch.length >> 1;
    const index = this.batches.indexOf(batch);
    if (error.invalid && half && index >= 0) {
      // Halving finds the item at fault, and saves the rest.
      this.batches.splice(index, 1, batch.slice(0, half), batch.slice(half));
      return true;
    }
    if (error.invalid || error.status === 401 || error.status === 403) {
      return this.settle(batch, Array(batch.length).fill(error.message));
    }
    if (!this.failures++) warn(`will retry its ${this.noun}: ${error.message}`);
    this.lastError = error.message;
    this.notBefore = now() + Math.min(error.retryAfter, 10 * LONGEST_RETRY);
    return false;
  }

  private settle(batch: Item[], losses: string[]): boolean {
    const index = this.batches.indexOf(batch);
    if (index < 0) return true; // Abandoned, and already counted as unsent.
    this.batches.splice(index, 1);
    this.pending -= batch.length;
    this.delivered += batch.length - losses.length;
    this.failures = 0;
    if (!this.pending) this.onChange();
    for (const reason of losses) this.drop(reason);
    return true;
  }

  private report(): void {
    const losses = [...this.unreported];
    this.unreported.clear();
    for (const [reason, count] of losses) {
      warn(`dropped ${count} of its ${this.noun} (${reason})`);
      try {
        this.options.onDrop(count, `${this.noun}: ${reason}`);
      } catch (error) {
        warn(`could not call onDrop: ${error}`);
      }
    }
  }
}
