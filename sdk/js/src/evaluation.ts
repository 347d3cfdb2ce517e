import { type Draw, drawer, edges } from "./rules/hashing.js";
import { compileTargeting, type Matcher, type Targeting } from "./rules/targeting.js";
import type { Attributes } from "./types.js";

export interface ExperimentConfig {
  key: string;
  hash_version: number;
  status: string;
  salt: string;
  period: number | null;
  weights: number[];
  arms: { key: string; payload: unknown; retired: boolean }[];
  chosen_arm: string | null;
  traffic: number;
  targeting: Targeting | null;
  group: [salt: string, start: number, end: number] | null;
  testers: Record<string, string>;
  pool: boolean;
  has_units: boolean;
}

export type Choice = [arm: string, reason: string];

/** One experiment from the polled configuration, and what it serves. */
export class Experiment {
  readonly payloads: Map<string, unknown>;
  readonly storeKey: string;
  storeIsComplete = false;
  private readonly control: string;
  private readonly retired: Set<string>;
  private readonly testers: Map<string, string>;
  private readonly edges: number[];
  private readonly targets: Matcher;
  private readonly armDraw: Draw;
  private readonly trafficDraw: Draw;
  private readonly groupDraw: Draw;

  constructor(readonly config: ExperimentConfig) {
    const { arms, salt } = config;
    this.payloads = new Map(arms.map((arm) => [arm.key, arm.payload]));
    this.storeKey = `manyarm:${salt}:`;
    this.control = arms[0].key;
    this.retired = new Set(arms.filter((arm) => arm.retired).map((arm) => arm.key));
    this.testers = new Map(Object.entries(config.testers));
    this.edges = edges(config.weights);
    this.targets = compileTargeting(config.targeting ?? {});
    this.armDraw = drawer(salt, "arm");
    this.trafficDraw = drawer(salt, "traffic");
    this.groupDraw = drawer(config.group?.[0] ?? "", "group");
  }

  /** What is served whether or not the unit is enrolled, if that is so of anything. */
  regardless(unit: string, attributes: Attributes): Choice | undefined {
    const { status, chosen_arm } = this.config;
    const forced = this.testers.size ? this.testers.get(unit) : undefined;
    if (forced && status !== "concluded") return [forced, "tester"];
    if (status === "running" || status === "closed") return undefined;
    if (status !== "concluded") return [this.control, status];
    if (this.targets(attributes)) return [chosen_arm ?? this.control, "concluded"];
    return [this.control, "not_targeted"];
  }

  /** What a unit enrolled in `arm` is served. Undefined if only the server knows. */
  returning(arm: string): Choice | undefined {
    if (this.retired.has(arm)) return [this.control, "arm_retired"];
    return this.payloads.has(arm) ? [arm, "assigned"] : undefined;
  }

  /** What a unit that is not enrolled is served. Undefined if only the server knows. */
  newcomer(unit: string, attributes: Attributes): Choice | undefined {
    const { arms, group, pool, status, traffic } = this.config;
    if (pool) return undefined;
    if (status === "closed") return [this.control, "closed"];
    if (!this.targets(attributes)) return [this.control, "not_targeted"];
    if (group) {
      const place = this.groupDraw(unit);
      if (place < group[1] || place >= group[2]) return [this.control, "other_experiment"];
    }
    if (traffic < 1 && this.trafficDraw(unit) >= traffic) return [this.control, "outside_traffic"];
    const draw = this.armDraw(unit);
    return [arms[this.edges.findIndex((edge) => draw < edge)].key, "assigned"];
  }
}
