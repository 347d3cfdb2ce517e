import { inPage, listenForExit, pageIsHidden, type Resident, setBusy } from "./exit.js";
import { Outbox } from "./outbox.js";
import { isPlaceholder } from "./rules/ids.js";
import { now, RequestError, Transport, until, warn } from "./transport.js";
import type * as Manyarm from "./types.js";

const FAILURES_BEFORE_REST = 3;
const REST = 2000;
const BAD_UNIT =
  "a unit must be an integer, or 1 to 255 characters, and no placeholder like 'null'";

interface Queued {
  observation: Record<string, unknown>;
  /** On the monotonic clock. */
  tracked: number;
}

/** The unit as the server spells it, or "" for something that cannot be a unit. */
export function unitId(unit: Manyarm.Unit): string {
  if (typeof unit === "string") {
    const tooLong = unit.length > 255 && [...unit].length > 255;
    return tooLong || /[\0\p{Surrogate}]/u.test(unit) || isPlaceholder(unit) ? "" : unit;
  }
  if (typeof unit === "bigint" || Number.isSafeInteger(unit)) return `${unit}`;
  const inner = (unit as { unit?: unknown } | null)?.unit;
  return typeof inner === "string" ? inner : "";
}

/** A Date on a whole second was most likely made from one, and is sent as no more precise. */
function asSent(time: Date | string | number) {
  return time instanceof Date ? (time.toJSON() ?? `${time}`).replace(".000Z", "Z") : time;
}

export function fallback(
  experiment: string,
  unit: Manyarm.Unit,
  options: Manyarm.AssignOptions | undefined,
  reason: string,
): Manyarm.Assignment<never> {
  const arm = options?.default ?? null;
  return { experiment, arm, payload: null, enrolled: false, reason, period: null, unit };
}

/** Asks the server for each assignment. Only the constructor throws, and no promise rejects. */
export class Client {
  protected readonly options: Required<Manyarm.Options>;
  protected readonly transport: Transport;
  protected failures = 0;
  private restUntil = 0;
  private readonly outboxes: Outbox<any>[] = [];
  private readonly observations: Outbox<Queued>;
  private readonly links: Outbox<object>;
  private idPrefix?: string;
  private idCount = 0;
  private readonly exposing = new Map<Promise<unknown>, string>();
  private readonly resident: Resident = {
    leave: () => this.outboxes.forEach((outbox) => outbox.sendAll()),
    drain: () => this.drain().then(() => this.transport.abortBackground()),
  };

  constructor({ url, key, ...options }: Manyarm.Options) {
    this.transport = new Transport(url, key);
    const { timeout = 1000, flushInterval = 1000, exitTimeout = 3000 } = options;
    const { maxQueue = 100_000, onDrop = () => {} } = options;
    if (!(Math.min(timeout, flushInterval, exitTimeout, maxQueue) > 0)) {
      throw new RangeError("timeout, flushInterval, exitTimeout and maxQueue must be above 0.");
    }
    this.options = { url, key, timeout, flushInterval, exitTimeout, maxQueue, onDrop };
    this.observations = this.outbox("observations", inPage ? 100 : 1000, (batch: Queued[]) => {
      // Each time is `sent_at` less an age on the monotonic clock. The server keeps the age and
      // substitutes its own time, so the wall clock may be wrong, or jump.
      const [moment, sentAt] = [now(), Date.now()];
      const observations = batch.map(({ observation, tracked }) => ({
        timestamp: new Date(Math.ceil(sentAt - (moment - tracked))),
        ...observation,
      }));
      return { observations, sent_at: new Date(sentAt) };
    });
    this.links = this.outbox("links", 1, ([link]: object[]) => link);
    listenForExit();
  }

  /** The unit's arm, enrolling it if it is new. On any failure the arm is `options.default`. */
  assign<Payload = unknown>(
    experiment: string,
    unit: Manyarm.Unit,
    options?: Manyarm.AssignOptions,
  ): Promise<Manyarm.Assignment<Payload>> {
    return this.resolve(experiment, unit, options, true);
  }

  /** The arm that `assign` would give, enrolling no one. `expose` it when it is shown. */
  preview<Payload = unknown>(
    experiment: string,
    unit: Manyarm.Unit,
    options?: Manyarm.AssignOptions,
  ): Promise<Manyarm.Assignment<Payload>> {
    return this.resolve(experiment, unit, options, false);
  }

  /** Enrols the unit in the arm that it previewed, even if the weights have moved since. */
  async expose<Payload>(
    previewed: Manyarm.Assignment<Payload>,
  ): Promise<Manyarm.Assignment<Payload>> {
    if (previewed?.reason !== "preview") return previewed;
    const { experiment, unit, attributes, arm, period } = previewed;
    const exposure = this.resolve(experiment, unit, { attributes, default: arm }, true, period);
    this.exposing.set(exposure, unitId(unit));
    const answer = await exposure;
    this.exposing.delete(exposure);
    return answer;
  }

  /** Queues an observation. It never waits on the network. */
  track(event: string, unit: Manyarm.Unit, value?: number | null, options?: Manyarm.TrackOptions) {
    // Not in the constructor: an edge runtime allows no random numbers while a module loads.
    this.idPrefix ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const id = `${options?.id ?? `${this.idPrefix}-${this.idCount++}`}`;
    const observation: Queued["observation"] = { id, unit: unitId(unit), event };
    if (!observation.unit) return this.observations.drop(BAD_UNIT);
    if (value != null && !Number.isFinite(value)) {
      return this.observations.drop("the value must be a finite number");
    }
    if (value != null) observation.value = value;
    if (options?.properties) observation.properties = { ...options.properties };
    if (options?.experiment != null) observation.experiment = options.experiment;
    if (options?.replace) {
      if (options.id == null) return this.observations.drop("replace needs an id");
      observation.replace = true;
      observation.timestamp = null; // which keeps the stored time
    }
    if (options?.timestamp) observation.timestamp = asSent(options.timestamp);
    const queued = { observation, tracked: now() };
    // The server dates an exposure on arrival. A click made while it travels still came after it,
    // so until the reply comes it is dated at the latest that the exposure could be.
    for (const [exposure, exposed] of this.exposing) {
      if (exposed !== observation.unit) continue;
      queued.tracked = now() + this.options.timeout;
      void exposure.then(() => (queued.tracked = now()));
    }
    this.observations.put(queued);
    if (pageIsHidden()) queueMicrotask(this.resident.leave);
  }

  /** Makes two ids one unit. If the server does not confirm in time, it is retried later. */
  async link(anonymous: Manyarm.Unit, unit: Manyarm.Unit): Promise<boolean> {
    const deadline = now() + this.options.timeout;
    const body = { anonymous: unitId(anonymous), unit: unitId(unit) };
    if (!body.anonymous || !body.unit) {
      this.links.drop(BAD_UNIT);
      return false;
    }
    try {
      await this.beforeLink?.(anonymous, unit);
      await this.call("links", body, deadline);
      return true;
    } catch {
      this.links.put(body);
      return false;
    }
  }

  /** Undoes a wrong link, with a server key. True if it is gone; it is not retried. */
  async unlink(anonymous: Manyarm.Unit, unit: Manyarm.Unit, timeout = 10_000): Promise<boolean> {
    const deadline = now() + timeout;
    // What is queued may hold the link itself, or an arm that one of the two must keep.
    if (!(await this.flush(timeout))) return false;
    try {
      await this.call("links/undo", { anonymous: unitId(anonymous), unit: unitId(unit) }, deadline);
      return true;
    } catch {
      return false;
    }
  }

  /** Sends what is queued, waiting at most `timeout`. True if none of it is left. */
  async flush(timeout = 10_000): Promise<boolean> {
    const deadline = now() + timeout;
    if (this.exposing.size) await until(deadline, Promise.all(this.exposing.keys()));
    const flushed = await Promise.all(this.outboxes.map((outbox) => outbox.flush(deadline)));
    return flushed.every(Boolean);
  }

  /** Flushes for at most `exitTimeout`, and reports the rest as dropped. */
  close(): Promise<boolean> {
    return this.drain();
  }

  get delivery(): Manyarm.Delivery {
    const total = (count: keyof Manyarm.Delivery) =>
      this.outboxes.reduce((sum, outbox) => sum + outbox[count], 0);
    return { delivered: total("delivered"), dropped: total("dropped"), pending: total("pending") };
  }

  protected beforeLink?(anonymous: Manyarm.Unit, unit: Manyarm.Unit): Promise<void>;

  protected outbox<Item>(route: string, size: number, toBody: (batch: Item[]) => object) {
    const send = async (batch: Item[], deadline: number) => {
      if (this.exposing.size && !pageIsHidden()) await Promise.all(this.exposing.keys());
      const { body } = await this.transport.request(route, toBody(batch), deadline);
      return body ?? {};
    };
    const onChange = () => setBusy(this.resident, this.delivery.pending > 0);
    const outbox = new Outbox(route, send, this.options, size, onChange);
    this.outboxes.push(outbox);
    return outbox;
  }

  protected async resolve(
    experiment: string,
    unit: Manyarm.Unit,
    options: Manyarm.AssignOptions | undefined,
    enrol: boolean,
    period?: number | null,
    deadline = now() + this.options.timeout,
  ): Promise<Manyarm.Assignment<any>> {
    const attributes = options?.attributes;
    const body = { experiment, unit: unitId(unit), attributes, enrol, period };
    if (!body.unit) {
      warn(`gave the default for ${experiment}: ${BAD_UNIT}`);
      return fallback(experiment, unit, options, "invalid_request");
    }
    // The server may enrol a token's unit, and the reply may be lost.
    if (typeof unit === "object") unit.complete = false;
    try {
      const reply = await this.call("assign", body, deadline);
      const blank = fallback(experiment, unit, options, "unavailable");
      return { ...blank, ...reply, arm: reply.arm ?? blank.arm, attributes };
    } catch (error) {
      const reason = (error as RequestError).invalid ? "invalid_request" : "unavailable";
      return fallback(experiment, unit, options, reason);
    }
  }

  /** A request that the caller waits for. While the server is down, few callers wait. */
  private async call(route: string, body: object, deadline: number) {
    if (this.failures >= FAILURES_BEFORE_REST) {
      if (now() < this.restUntil) throw new RequestError("the server is down");
      this.restUntil = deadline + REST; // This caller alone finds out.
    }
    try {
      const reply = await this.transport.request(route, body, deadline);
      this.failures = 0;
      return reply.body;
    } catch (error) {
      warn(`could not use /${route}: ${(error as RequestError).message}`);
      this.failures = (error as RequestError).invalid ? 0 : this.failures + 1;
      this.restUntil = now() + REST;
      throw error;
    }
  }

  private async drain(): Promise<boolean> {
    const flushed = await this.flush(this.options.exitTimeout);
    if (!flushed) this.outboxes.forEach((outbox) => outbox.abandon());
    return flushed;
  }
}
