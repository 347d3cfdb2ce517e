/** Reading attribute values as numbers and versions, exactly as the server does. */

const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?$/;
const VERSION = /^[vV]?(\d{1,15}(?:\.\d{1,15}){0,3})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?$/;

/** A finite number, from a number or from text that spells one. */
export function asNumber(value: unknown): number | undefined {
  const number = typeof value === "string" && NUMBER.test(value) ? Number(value) : value;
  return Number.isFinite(number) ? (number as number) : undefined;
}

/** Text as it is, booleans as JSON spells them, and whole numbers in decimal. */
export function asText(value: unknown): string | undefined {
  if (typeof value === "string") return value;
  return typeof value === "boolean" || Number.isSafeInteger(value) ? `${value}` : undefined;
}

/** Text that sorts as semantic versions do: 1.9 < 1.10.0-beta.2 < 1.10 = v1.10.0+build. */
export function asVersion(value: unknown): string | undefined {
  const [, release, prerelease] = VERSION.exec(asText(value) ?? "") ?? [];
  if (!release) return undefined;
  const pad = (digits: string) => digits.padStart(15, "0");
  const rank = (part: string) => (/^\d+$/.test(part) ? `0${pad(part)}` : `1${part}`);
  const ending = prerelease ? prerelease.split(".").map(rank).join(" ") : "~";
  return release.split(".").map(pad).join("").padEnd(60, "0") + ending;
}

/** The value that the server would be sent: a Date or a BigInt travels as text. */
export function asSent(value: any): unknown {
  if (typeof value === "bigint") return `${value}`;
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  return typeof value === "object" && value?.toJSON ? value.toJSON() : value;
}
