import type { Attributes } from "../types.js";
import { asNumber, asSent, asText, asVersion } from "./values.js";

export interface Condition {
  attribute: string;
  operator: string;
  value?: unknown;
}

export interface Group {
  match?: "all" | "any";
  conditions?: (Condition | Group)[];
}

export type Matcher = (attributes: Attributes) => boolean;
type Test = (found: unknown) => boolean;
type Ordered = string | number;

const ORDERS: Record<string, (given: Ordered, bound: Ordered) => boolean> = {
  equals: (given, bound) => given === bound,
  gt: (given, bound) => given > bound,
  gte: (given, bound) => given >= bound,
  lt: (given, bound) => given < bound,
  lte: (given, bound) => given <= bound,
};

/** A test of attributes. Throws on an empty group, or an operator that is newer than this SDK. */
export function compileConditions({ match, conditions = [] }: Group, depth = 1): Matcher {
  if (!conditions.length && (depth > 1 || match === "any")) throw new Error("A group is empty");
  const parts = conditions.map((part) =>
    "conditions" in part ? compileConditions(part, depth + 1) : compileCondition(part as Condition),
  );
  return match === "any"
    ? (attributes) => parts.some((part) => part(attributes))
    : (attributes) => parts.every((part) => part(attributes));
}

function compileCondition({ attribute, operator, value }: Condition): Matcher {
  const steps = attribute.split(".");
  const read = (attributes: Attributes) =>
    member(attributes, attribute) ?? (steps.length > 1 ? follow(steps, attributes) : null);
  if (operator === "is_set") return (attributes) => read(attributes) != null;
  if (operator === "is_not_set") return (attributes) => read(attributes) == null;
  const negative = operator.startsWith("not_");
  const test = compileTest(operator.replace(/^not_/, ""), value);
  return (attributes) => {
    const found = read(attributes);
    if (found == null) return false;
    return (Array.isArray(found) ? found.map(asSent).some(test) : test(found)) !== negative;
  };
}

export function member(object: object, name: string): unknown {
  return Object.hasOwn(object, name) ? asSent((object as Attributes)[name]) : null;
}

/** The values at a path, or null if there are none. At a list, it goes into every item. */
export function follow(steps: string[], attributes: Attributes): unknown[] | null {
  const isObject = (item: unknown) => typeof item === "object" && item && !Array.isArray(item);
  let items: unknown[] = [attributes];
  for (const step of steps) {
    const members = items.filter(isObject).map((item) => member(item as object, step));
    const found = members.filter((value) => value != null);
    if (!found.length) return null;
    items = found.flat().map(asSent);
  }
  return items;
}

function compileTest(operator: string, value: unknown): Test {
  if (operator === "equals") return oneOf([value]);
  if (operator === "in") return oneOf(value as unknown[]);
  if (operator === "prefix") return (found) => !!asText(found)?.startsWith(asText(value)!);
  const read = operator.startsWith("version_") ? asVersion : asNumber;
  const holds = ORDERS[operator.replace(/^version_/, "")];
  if (!holds) throw new Error(`Unknown operator ${operator}`);
  const bound = read(value)!;
  return (found) => {
    const given = read(found);
    return given !== undefined && holds(given, bound);
  };
}

/** Forms give text and programs give numbers, so "42" is 42; but "007" is not the text "7". */
function oneOf(values: unknown[]): Test {
  const known = (items: unknown[]) => new Set<unknown>(items.filter((item) => item !== undefined));
  const texts = known(values.map(asText));
  const numbers = known(values.map(asNumber));
  const literals = known(values.filter((value) => typeof value === "number"));
  return (found) =>
    typeof found === "string"
      ? texts.has(found) || (literals.size > 0 && literals.has(asNumber(found)))
      : texts.has(asText(found)) || numbers.has(asNumber(found));
}
