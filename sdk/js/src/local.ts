import { Client, fallback, unitId } from "./client.js";
import type { Outbox } from "./outbox.js";
import { type Experiment, Poller } from "./poller.js";
import type { Choice, Spec } from "./rules/evaluator.js";
import { readTicket, type Ticket, ticketText } from "./rules/tickets.js";
import { RecentUnits, type Store } from "./stores.js";
import { Token } from "./token.js";
import { now, until, warn } from "./transport.js";
import type { Assignment, AssignOptions, Attributes, Options, Unit } from "./types.js";

export { type Store, Token };

export interface LocalOptions extends Options {
  store?: Store;
  pollInterval?: number;
}

interface Exposure {
  experiment: string;
  unit: string;
  arm: string;
  period: number | null;
  attributes?: Attributes;
  /** On the monotonic clock. */
  moment: number;
  round?: number;
}

const LINKED = "manyarm-linked:";
const NO_ATTRIBUTES = {};

const isPromise = (value: unknown): value is Promise<any> =>
  typeof (value as Promise<unknown> | null)?.then === "function";

/**
 * Evaluates in this process, and asks the server only what it cannot know. It needs a server key.
 *
 * Weights move, so a hash gives the right arm only to a unit that is known to be new. A `store` or
 * a `Token` supplies that knowledge. With neither, the server is asked once for each unit.
 */
export class LocalClient extends Client {
  private readonly store: Store;
  private readonly hasStore: boolean;
  private readonly poller: Poller;
  private readonly exposures: Outbox<Exposure>;

  constructor({ store, pollInterval = 10_000, ...options }: LocalOptions) {
    super(options);
    if (!(pollInterval > 0)) throw new RangeError("pollInterval must be above 0.");
    this.store = store ?? new RecentUnits();
    this.hasStore = Boolean(store);
    this.poller = new Poller(this.transport, pollInterval, store);
    this.exposures = this.outbox("exposures", 1000, (batch: Exposure[]) => ({
      exposures: batch.map(({ experiment, unit, arm, period, attributes, moment, round }) => {
        const exposed_us = this.poller.serverMicroseconds(moment);
        return { experiment, unit, arm, period, attributes, exposed_us, round };
      }),
    }));
  }

  /** Fetches the configuration now. True if that worked. */
  refresh(): Promise<boolean> {
    return this.poller.poll();
  }

  override async unlink(anonymous: Unit, unit: Unit, timeout = 10_000): Promise<boolean> {
    const deadline = now() + timeout;
    if (!(await super.unlink(anonymous, unit, timeout))) return false;
    const forgotten = [anonymous, unit].map((one) => this.forgetArms(one).catch(storeFailed));
    await until(deadline, Promise.all(forgotten));
    return true;
  }

  override close(): Promise<boolean> {
    this.poller.stop();
    return super.close();
  }

  protected override async resolve(
    key: string,
    unit: Unit,
    options: AssignOptions | undefined,
    enrol: boolean,
    period?: number | null,
  ): Promise<Assignment<any>> {
    const moment = now();
    const deadline = moment + this.options.timeout;
    this.poller.keepPolling(moment);
    if (this.poller.starting) await until(deadline, this.poller.starting);
    const { experiments } = this.poller;
    const token = unit instanceof Token ? unit : undefined;
    // An assignment made now could not be remembered, and the unit would later seem new.
    if (!experiments && (this.hasStore || token))
      return fallback(key, unit, options, "unavailable");
    const experiment = experiments?.get(key);
    if (experiments && experiment === undefined) {
      return fallback(key, unit, options, "unknown_experiment");
    }
    const name = unitId(unit);
    if (!experiment || !name) return super.resolve(key, unit, options, enrol, period, deadline);

    const { spec } = experiment;
    const attributes = options?.attributes;
    const entry = experiment.storeKey + name;
    let choice: Choice | undefined;
    try {
      choice = experiment.regardless(name, attributes ?? NO_ATTRIBUTES);
      if (!choice && spec.randomise_by) {
        choice = await this.chooseByAccount(experiment, name, attributes, enrol, moment);
      } else if (!choice) {
        const recalled = token?.recall(spec.salt);
        let stored = recalled && !spec.hold_us ? recalled : this.store.get(entry);
        if (isPromise(stored)) stored = await within(deadline, stored);
        let arm = stored as string | undefined;
        let round = 0;
        const ticket = spec.hold_us ? latestTicket(recalled, arm) : undefined;
        if (ticket) {
          stored = ticketText(ticket);
          arm = experiment.heldArm(ticket, this.poller.serverMicroseconds(moment))?.key;
          if (ticket.period > spec.period!) arm = ticket.arm; // It may be newer than the last poll.
          round = ticket.round + 1;
        }
        if (arm) {
          token?.remember(spec.salt, stored as string);
          const known = experiment.armsByKey.get(arm);
          if (!ticket || ticket.period <= spec.period!) {
            choice = known && experiment.returning(known, attributes ?? NO_ATTRIBUTES);
          }
        } else if (experiment.storeIsComplete || token?.complete) {
          let linked = this.store.get(LINKED + name);
          if (isPromise(linked)) linked = await within(deadline, linked);
          if (!linked && !spec.pool && (period ?? spec.period) === spec.period) {
            choice = experiment.newcomer(name, attributes ?? NO_ATTRIBUTES, enrol, round);
          }
          if (choice?.[1] === "assigned") {
            const arm = choice[0].key;
            if (!this.enqueue(experiment, name, arm, attributes, moment, round)) choice = undefined;
            else this.remember(experiment, token, entry, this.toStore(spec, arm, moment, round));
          }
        }
      }
    } catch (error) {
      warn(`gave the default for ${key}: ${error}`);
      return fallback(key, unit, options, "unavailable");
    }
    if (choice) {
      const [{ key: arm, payload }, reason] = choice;
      const enrolled = reason === "assigned";
      const period = reason === "preview" ? spec.period : null;
      return { experiment: key, arm, payload, enrolled, reason, period, unit, attributes };
    }
    const answer = await super.resolve(key, unit, options, enrol, period, deadline);
    if (answer.reason === "assigned" && spec.randomise_by) {
      const account = experiment.accountOf(attributes ?? NO_ATTRIBUTES)!;
      this.remember(experiment, undefined, experiment.accountsKey + account, answer.arm!);
      this.remember(experiment, undefined, entry, account);
    } else if (answer.reason === "assigned" && !spec.pool) {
      this.remember(
        experiment,
        token,
        entry,
        (answer as { ticket?: string }).ticket ?? answer.arm!,
      );
    }
    return answer;
  }

  /**
   * Only the server draws an account, so that colleagues who arrive at once agree.
   *
   * The store holds each account's arm, and the account that each unit was last enrolled with.
   */
  private async chooseByAccount(
    experiment: Experiment,
    name: string,
    attributes: Attributes = NO_ATTRIBUTES,
    enrol: boolean,
    moment: number,
  ): Promise<Choice | undefined> {
    const read = (key: string) => {
      const found = this.store.get(key);
      return isPromise(found) ? within(moment + this.options.timeout, found) : found;
    };
    const account = experiment.accountOf(attributes);
    if (!account) return undefined;
    const stored = await read(experiment.accountsKey + account);
    if (!stored) {
      const choice = experiment.newcomer(account, attributes, enrol);
      const isOutside = choice[1] !== "assigned" && choice[1] !== "preview";
      return isOutside && experiment.storeIsComplete ? choice : undefined;
    }
    const arm = experiment.armsByKey.get(stored);
    if (!arm) return undefined; // It is newer than the last poll.
    const entry = experiment.storeKey + name;
    const lastAccount = await read(entry);
    if (lastAccount === account) return experiment.returning(arm, attributes);
    const choice = experiment.colleague(arm, attributes, enrol);
    if (choice[1] !== "assigned") {
      const isNew = experiment.storeIsComplete && !lastAccount;
      return isNew && !(await read(LINKED + name)) ? choice : undefined;
    }
    if (!this.enqueue(experiment, name, arm.key, attributes, moment, 0)) return undefined;
    this.remember(experiment, undefined, entry, account);
    return choice;
  }

  protected override async beforeLink(anonymous: Unit, unit: Unit): Promise<void> {
    const halfway = now() + this.options.timeout / 2;
    await until(halfway, this.shareArms(anonymous, unit).catch(storeFailed));
    // The server can only pass on an arm that it has heard of.
    if (!this.failures) await this.exposures.flush(halfway);
  }

  private enqueue(
    { spec }: Experiment,
    unit: string,
    arm: string,
    given: Attributes | undefined,
    moment: number,
    round: number,
  ): boolean {
    const { key: experiment, period } = spec;
    const attributes = given && { ...given };
    const exposure = { experiment, unit, arm, period, attributes, moment };
    return this.exposures.offer(round ? { ...exposure, round } : exposure);
  }

  private toStore({ hold_us, period }: Spec, arm: string, moment: number, round: number): string {
    if (!hold_us) return arm;
    const untilUs = this.poller.serverMicroseconds(moment) + hold_us;
    return ticketText({ round, period: period!, untilUs, arm });
  }

  /** The unit is enrolled by now, so it is given its arm whatever the store does. */
  private remember(experiment: Experiment, token: Token | undefined, entry: string, arm: string) {
    token?.remember(experiment.spec.salt, arm);
    try {
      const written = this.store.set(entry, arm);
      if (isPromise(written)) written.then(null, (error) => storeFailed(error, experiment));
    } catch (error) {
      storeFailed(error, experiment);
    }
  }

  /** Some came through the link, and only the server knows which. */
  private async forgetArms(unit: Unit): Promise<void> {
    if (unit instanceof Token) unit.forget();
    await this.store.set(LINKED + unitId(unit), "linked");
    for (const experiment of this.poller.experiments?.values() ?? []) {
      const entry = experiment && experiment.storeKey + unitId(unit);
      if (entry && (await this.store.get(entry))) await this.store.set(entry, "");
    }
  }

  /** From now on, either id may be enrolled through the other, so neither is known to be new. */
  private async shareArms(anonymous: Unit, unit: Unit): Promise<void> {
    for (const one of [anonymous, unit]) if (one instanceof Token) one.complete = false;
    const [source, target] = [unitId(anonymous), unitId(unit)];
    const wasLinked =
      (await this.store.get(LINKED + source)) || (await this.store.get(LINKED + target));
    for (const name of [source, target]) await this.store.set(LINKED + name, "linked");
    if (wasLinked) return; // A third id is involved, and only the server knows how.
    for (const experiment of this.poller.experiments?.values() ?? []) {
      if (!experiment?.storeIsComplete) continue;
      const arm = await this.store.get(experiment.storeKey + source);
      if (arm && !(await this.store.get(experiment.storeKey + target))) {
        await this.store.set(experiment.storeKey + target, arm);
      }
    }
  }
}

/** A token may be an old copy, so the store is read too. */
function latestTicket(...texts: (string | undefined)[]): Ticket | undefined {
  const tickets = texts.flatMap((text) => (text ? [readTicket(text)] : []));
  return tickets.sort((one, other) => other.round - one.round)[0];
}

function storeFailed(error: unknown, experiment?: Experiment): void {
  if (experiment) experiment.storeIsComplete = false;
  warn(`could not write to its store: ${error}`);
}

async function within<Value>(deadline: number, reading: Promise<Value>): Promise<Value> {
  const wrapped = reading.then((value) => ({ value })); // The store may answer undefined.
  const found = await until(deadline, wrapped);
  if (!found) throw new Error("the store timed out");
  return found.value;
}
