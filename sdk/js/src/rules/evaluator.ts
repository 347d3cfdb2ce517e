/** What a spec serves a unit, and why. It mirrors evaluator.py, less the server's `pick`. */

import type { Attributes } from "../types.js";
import { accountFinder } from "./accounts.js";
import { armPicker, type Draw, drawer } from "./hashing.js";
import { compileConditions, type Matcher, type Group } from "./conditions.js";
import { contextPicker, type ContextWeights } from "./contexts.js";
import type { Ticket } from "./tickets.js";

/** The highest `hash_version` that this SDK evaluates. spec.py says what each one adds. */
export const NEWEST_VERSION = 5;

export interface ServedArm {
  key: string;
  payload: unknown;
  retired: boolean;
}

export interface Spec {
  key: string;
  hash_version: number;
  status: string;
  salt: string;
  period: number | null;
  weights: number[];
  arms: ServedArm[];
  chosen_arm: string | null;
  traffic: number;
  targeting: Group | null;
  group: [salt: string, start: number, end: number] | null;
  testers: Record<string, string>;
  pool: boolean;
  contexts?: ContextWeights;
  rule?: { when: Group; arm: string }[];
  hold_us?: number;
  randomise_by?: string;
}

export type Choice = [arm: ServedArm, reason: string];

/** Ask `regardless` first, and if it has no answer, `returning` or `newcomer`. */
export class Evaluator<Given extends Spec = Spec> {
  readonly armsByKey: Map<string, ServedArm>;
  readonly accountOf: (attributes: Attributes) => string | undefined;
  private readonly control: ServedArm;
  private readonly chosen: ServedArm;
  private readonly testers = new Map<string, ServedArm>();
  private readonly targets: Matcher;
  private readonly groupDraw: Draw;
  private readonly trafficDraw: Draw;
  private readonly pick: (unit: string, attributes: Attributes) => number;
  private readonly rule: [meets: Matcher, arm: ServedArm][];

  constructor(readonly spec: Given) {
    this.armsByKey = new Map(spec.arms.map((arm) => [arm.key, arm]));
    this.accountOf = accountFinder(spec.randomise_by ?? "");
    this.control = spec.arms[0];
    this.chosen = this.armsByKey.get(spec.chosen_arm ?? this.control.key)!;
    for (const [unit, key] of Object.entries(spec.testers)) {
      this.testers.set(unit, this.armsByKey.get(key)!);
    }
    this.targets = compileConditions(spec.targeting ?? {});
    this.groupDraw = drawer(spec.group?.[0] ?? "", "group");
    this.trafficDraw = drawer(spec.salt, "traffic");
    const { contexts, rule = [] } = spec;
    this.pick = contexts ? contextPicker(spec.salt, contexts) : armPicker(spec.salt, spec.weights);
    this.rule = rule.map(({ when, arm }) => [compileConditions(when), this.armsByKey.get(arm)!]);
  }

  /** What is served whether or not the unit is enrolled, if that is so of anything. */
  regardless(unit: string, attributes: Attributes): Choice | undefined {
    const { status } = this.spec;
    const forced = this.testers.size ? this.testers.get(unit) : undefined;
    if (forced) return [forced, "tester"];
    if (status === "running" || status === "closed") {
      const lacksAccount = this.spec.randomise_by && !this.accountOf(attributes);
      return lacksAccount ? [this.control, "no_account"] : undefined;
    }
    if (status !== "concluded") return [this.control, status];
    if (this.targets(attributes)) return this.shipped(attributes);
    // One that is enrolled met the targeting then, and keeps the shipped arm.
    const shipsNothing = this.chosen === this.control && !this.rule.length;
    return shipsNothing ? [this.control, "not_targeted"] : undefined;
  }

  private shipped(attributes: Attributes): Choice {
    const line = this.rule.find(([meets]) => meets(attributes));
    return [line ? line[1] : this.chosen, "concluded"];
  }

  /** What a unit that is enrolled in `arm` is served. */
  returning(arm: ServedArm, attributes: Attributes): Choice {
    if (this.spec.status === "concluded") return this.shipped(attributes);
    return arm.retired ? [this.control, "arm_retired"] : [arm, "assigned"];
  }

  /** What a unit that is not enrolled is served, when its account is in `arm`. */
  colleague(arm: ServedArm, attributes: Attributes, enrol: boolean): Choice {
    if (!this.targets(attributes)) return [this.control, "not_targeted"];
    if (arm.retired) return [this.control, "arm_retired"];
    if (this.spec.status === "closed") return [arm, "account_arm"];
    return [arm, enrol ? "assigned" : "preview"];
  }

  /** None once its time is up or its arm is retired. The unit is then a newcomer again. */
  heldArm(ticket: Ticket, nowUs: number): ServedArm | undefined {
    return nowUs < ticket.untilUs ? this.armsByKey.get(ticket.arm) : undefined;
  }

  /** What a unit that is not enrolled is served. On "assigned", the caller must enrol it. */
  newcomer(unit: string, attributes: Attributes, enrol: boolean, round = 0): Choice {
    const { arms, group, status, traffic } = this.spec;
    if (status === "closed") return [this.control, "closed"];
    if (!this.targets(attributes)) return [this.control, "not_targeted"];
    if (group) {
      const place = this.groupDraw(unit);
      if (place < group[1] || place >= group[2]) return [this.control, "other_experiment"];
    }
    if (traffic < 1 && this.trafficDraw(unit) >= traffic) return [this.control, "outside_traffic"];
    const arm = arms[this.pick(round ? `${unit}\0${round}` : unit, attributes)];
    if (arm.retired) return [this.control, "arm_retired"];
    return [arm, enrol ? "assigned" : "preview"];
  }
}
