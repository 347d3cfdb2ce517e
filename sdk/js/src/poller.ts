import { REQUEST_TIMEOUT } from "./outbox.js";
import { Evaluator, NEWEST_VERSION, type Spec } from "./rules/evaluator.js";
import type { Store } from "./stores.js";
import {
  later,
  now,
  type RequestError,
  STALL_RECHECK,
  stalled,
  type Transport,
  warn,
} from "./transport.js";

const DRIFT = 0.0002; // More than a working clock gains on another, for each second.
/** How late the next poll may be before polling is taken to have stopped. */
const GRACE = 2000;

type ExperimentConfig = Spec & { has_units: boolean };

/** An experiment's evaluator, and how much the application's store knows of its units. */
export class Experiment extends Evaluator<ExperimentConfig> {
  readonly storeKey = `manyarm:${this.spec.salt}:`;
  readonly accountsKey = `manyarm-account:${this.spec.salt}:`;
  storeIsComplete = false;
}

/** A copy of the server's configuration, kept fresh, and a reading of the server's clock. */
export class Poller {
  /** An experiment that needs a newer SDK is null, and the server evaluates it. */
  experiments?: Map<string, Experiment | null>;
  /** Until the first poll has ended. */
  starting?: Promise<unknown>;
  private etag?: string | null;
  private clock = { server: Date.now(), here: now() };
  private failing = false;
  private stopped = false;
  /** Numbers the loops of polls, so that one which was given up for dead ends if it wakes. */
  private loop = 0;
  private overdueAt = -Infinity;
  private latest: Promise<boolean> = Promise.resolve(false);

  constructor(
    private readonly transport: Transport,
    private readonly interval: number,
    private readonly store?: Store,
  ) {
    if (timersAllowed()) this.start();
  }

  /**
   * Starts polling if it is not going on. An edge runtime allows none while a module loads, and
   * ends it with the request that began it.
   */
  keepPolling(moment: number): void {
    if (moment > this.overdueAt && !this.stopped) this.start();
  }

  stop(): void {
    this.stopped = true;
  }

  /**
   * A monotonic moment on the server's clock, erring early.
   *
   * The server read its clock before the reply arrived, so an exposure is never dated after it
   * happened. Observations err late, and so cannot seem to come before their exposure.
   */
  serverMicroseconds(moment: number): number {
    const elapsed = moment - this.clock.here;
    return Math.floor(1000 * (this.clock.server + elapsed - DRIFT * Math.abs(elapsed)));
  }

  /** Polls take turns, so that an old reply cannot replace a newer one. */
  poll(): Promise<boolean> {
    return (this.latest = this.latest.then(async () => {
      try {
        await this.fetch();
        this.failing = false;
      } catch (error) {
        const { status, message } = error as RequestError;
        if (status === 401 || status === 403) this.experiments = this.etag = undefined;
        if (!this.failing) warn(`could not refresh its configuration: ${message}`);
        this.failing = true;
      }
      return !this.failing;
    }));
  }

  private start(): void {
    this.latest = Promise.resolve(false); // A poll that ended with its request never settles.
    this.starting = this.run(++this.loop, true).then(() => (this.starting = undefined));
  }

  private async run(loop: number, first = false): Promise<void> {
    if (this.stopped || loop !== this.loop) return;
    this.overdueAt = now() + REQUEST_TIMEOUT + GRACE;
    if (!first && stalled()) return void later(() => this.run(loop), STALL_RECHECK);
    await this.poll();
    const wait = this.experiments ? this.interval : Math.min(this.interval, 2000);
    this.overdueAt = now() + wait + GRACE;
    later(() => this.run(loop), wait);
  }

  private async fetch(): Promise<void> {
    const known = this.etag ? { "If-None-Match": this.etag } : {};
    const deadline = now() + REQUEST_TIMEOUT;
    const { body, headers } = await this.transport.request("config", undefined, deadline, known);
    const server = Number(headers.get("Manyarm-Time")) / 1000;
    if (!server) throw new Error("the reply has no Manyarm-Time header");
    this.clock = { server, here: now() };
    if (body) {
      const configs: ExperimentConfig[] = body.experiments;
      this.experiments = new Map(configs.map((config) => [config.key, understood(config)]));
      this.etag = headers.get("ETag");
    }
    await this.checkStore();
  }

  /**
   * A store lacks no unit only if it was in use before the first one enrolled.
   *
   * It is marked then. One that is added later, or emptied, has no mark, and is a cache.
   */
  private async checkStore(): Promise<void> {
    for (const experiment of this.experiments?.values() ?? []) {
      if (!experiment || !this.store) continue;
      if (!experiment.spec.has_units) await this.store.set(experiment.storeKey, "complete");
      experiment.storeIsComplete = Boolean(await this.store.get(experiment.storeKey));
    }
  }
}

function timersAllowed(): boolean {
  try {
    clearTimeout(setTimeout(() => {}));
    return true;
  } catch {
    return false;
  }
}

function understood(config: ExperimentConfig): Experiment | null {
  try {
    return config.hash_version <= NEWEST_VERSION ? new Experiment(config) : null;
  } catch {
    return null;
  }
}
