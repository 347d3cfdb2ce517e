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

type ExperimentConfig = Spec & { has_units: boolean };

/** An experiment's evaluator, and how much the application's store knows of its units. */
export class Experiment extends Evaluator<ExperimentConfig> {
  readonly storeKey = `manyarm:${this.spec.salt}:`;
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
  private latest: Promise<boolean> = Promise.resolve(false);

  constructor(
    private readonly transport: Transport,
    private readonly interval: number,
    private readonly store?: Store,
  ) {
    this.starting = this.run(true).then(() => (this.starting = undefined));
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

  private async run(first = false): Promise<void> {
    if (this.stopped) return;
    if (!first && stalled()) return void later(() => this.run(), STALL_RECHECK);
    await this.poll();
    later(() => this.run(), this.experiments ? this.interval : Math.min(this.interval, 2000));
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

function understood(config: ExperimentConfig): Experiment | null {
  try {
    return config.hash_version <= NEWEST_VERSION ? new Experiment(config) : null;
  } catch {
    return null;
  }
}
